/* Skips for what this machine lacks. They ask the kernel, never the code under test. */
#pragma once

#include <stdint.h>

/* Skips the test unless this process may open an event on itself, with these PERF_FORMAT_ bits. */
void machine_need_perf_events(uint64_t read_format);
