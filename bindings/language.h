// Carries the language's values between Python and C++. A value of the wrong kind is a CompileError at the user's line.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <vector>

#include "language/builder.h"
#include "language/vectors.h"

namespace tilewright::bindings {

namespace nb = nanobind;

// Python's Buffer. Its Expr is a language::Value, and its Region a language::Slice.
struct BufferObject {
  ir::Buffer buffer;
};

void bind_language_types(nb::module_& module);

std::optional<language::Value> as_value(nb::handle object);
language::Value value_of(nb::handle object);
bool is_tile(nb::handle object);  // a Buffer or a Region
[[noreturn]] void refuse_as_number(nb::handle object);

// None is an absent Value, where a signature says that it may be.
struct MaybeValue : language::Value {};

template <class T>
struct As {};
language::Value read(nb::handle object, As<language::Value>);
MaybeValue read(nb::handle object, As<MaybeValue>);
language::Values read(nb::handle object, As<language::Values>);  // one value, or a sequence
language::Slice read(nb::handle object, As<language::Slice>);
language::Vector read(nb::handle object, As<language::Vector>);
language::Type read(nb::handle object, As<language::Type>);
ir::Buffer read(nb::handle object, As<ir::Buffer>);
std::string read(nb::handle object, As<std::string>);
std::string_view read(nb::handle object, As<std::string_view>);
int read(nb::handle object, As<int>);
bool read(nb::handle object, As<bool>);
inline nb::handle read(nb::handle object, As<nb::handle>) { return object; }
template <class Enum>
  requires std::is_enum_v<Enum>
Enum read(nb::handle object, As<Enum>) {
  return nb::cast<Enum>(object);
}
template <class T>
std::optional<T> read(nb::handle object, As<std::optional<T>>) {
  if (object.is_none()) return {};
  return read(object, As<T>());
}
template <class T>
std::vector<T> read(nb::handle object, As<std::vector<T>>) {
  std::vector<T> items;
  for (nb::handle item : object) items.push_back(read(item, As<T>()));
  return items;
}

nb::object to_python(const language::Value& value);  // None if absent
nb::object to_python(const ir::Expr& expr);          // an int, if it is a constant one
nb::object to_python(const ir::Buffer& buffer);
nb::object to_python(const language::Vector& vector);
nb::object to_python(language::Type type);
inline nb::object to_python(nb::object object) { return object; }
inline nb::object to_python(int number) { return nb::int_(number); }
inline nb::object to_python(bool truth) { return nb::bool_(truth); }
inline nb::object to_python(const std::string& text) { return nb::str(text.data(), text.size()); }
template <class T>
nb::object to_python(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(to_python(item));
  return nb::borrow(list);
}

// Binds a function whose arguments are all positional and all given.
template <class Result, class... Arguments>
void expose(nb::module_& module, const char* name, Result (*function)(Arguments...)) {
  module.def(name, [function](const nb::args& given) -> nb::object {
    if (given.size() != sizeof...(Arguments)) throw nb::type_error("wrong number of arguments");
    return [&]<size_t... I>(std::index_sequence<I...>) {
      if constexpr (std::is_void_v<Result>) {
        function(read(given[I], As<std::decay_t<Arguments>>())...);
        return nb::none();
      } else {
        return to_python(function(read(given[I], As<std::decay_t<Arguments>>())...));
      }
    }(std::index_sequence_for<Arguments...>());
  });
}

template <class Lambda>
  requires std::is_class_v<Lambda>
void expose(nb::module_& module, const char* name, Lambda lambda) {
  expose(module, name, +lambda);
}

}  // namespace tilewright::bindings
