/* Ruby's frames, which BPF walks. */
#pragma once

#include "agent/process/runtime.h"
#include "agent/runtimes/interpreter/functions.h"

extern const struct runtime ruby_runtime;

char *ruby_name(const struct function_texts *texts);
