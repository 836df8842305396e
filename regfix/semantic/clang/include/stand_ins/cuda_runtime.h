#pragma once
#include "regfix_runtime.h"
REGFIX_RUNTIME(cuda)
