// All of the language. builder.h says how it is driven.
#pragma once

#include "language/builder.h"
#include "language/control.h"
#include "language/copy.h"
#include "language/debug.h"
#include "language/hopper.h"
#include "language/layouts.h"
#include "language/math.h"
#include "language/memory.h"
#include "language/reducers.h"
#include "language/signature.h"
#include "language/threads.h"
#include "language/tiles.h"
#include "language/vectors.h"
