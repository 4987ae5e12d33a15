/* PHP's frames, which BPF walks. */
#pragma once

#include "agent/process/runtime.h"
#include "agent/runtimes/interpreter/functions.h"

extern const struct runtime php_runtime;

char *php_name(const struct function_texts *texts);
