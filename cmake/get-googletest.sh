#!/bin/sh
# Usage: get-googletest.sh FOLDER
# Where GoogleTest is not installed, unpacks Debian's or Ubuntu's package under FOLDER. This needs no root and changes
# nothing outside FOLDER. On other systems it does nothing, and CMake downloads the source.
set -eu

folder=$1
if echo '#include <gtest/gtest.h>' | ${CXX:-c++} -x c++ -std=c++20 -E - >/dev/null 2>&1 ||
    ! command -v apt-get >/dev/null; then
  mkdir -p "$folder"
  exit
fi

rm -rf "$folder.partial"
mkdir -p "$folder.partial/lists/partial"
(
  cd "$folder.partial"
  set -- -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)"
  apt-get "$@" update
  apt-get "$@" download libgtest-dev libgmock-dev
  for package in *.deb; do dpkg-deb --extract "$package" .; done
  rm -rf lists ./*.deb ./*.bin
)
mv "$folder.partial" "$folder"
