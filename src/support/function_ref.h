#pragma once

#include <type_traits>
#include <utility>

namespace tilewright {

template <class Signature>
class FunctionRef;

// A borrowed callable, for parameters. It allocates nothing and is far quicker to compile than std::function.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class Callable>
    requires std::is_invocable_r_v<Result, const Callable&, Arguments...>
  FunctionRef(const Callable& callable)
      : callable_(const_cast<void*>(reinterpret_cast<const void*>(&callable))),
        call_([](void* target, Arguments... arguments) -> Result {
          return (*reinterpret_cast<const Callable*>(target))(std::forward<Arguments>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const { return call_(callable_, std::forward<Arguments>(arguments)...); }

 private:
  void* callable_;
  Result (*call_)(void*, Arguments...);
};

}  // namespace tilewright
