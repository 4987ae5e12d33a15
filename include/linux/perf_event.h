/*
 * The system's header, and the numbers that Linux added to it after 5.10. They are part of the
 * kernel's ABI. Whether the running kernel knows one is found out by opening an event.
 */
#pragma once
#pragma GCC system_header

#include_next <linux/perf_event.h>

#define PERF_COUNT_SW_CGROUP_SWITCHES 11
#define PERF_FORMAT_LOST (1U << 4)
#define PERF_HW_EVENT_MASK 0xffffffff
#define PERF_PMU_TYPE_SHIFT 32
#define PERF_RECORD_MISC_MMAP_BUILD_ID (1 << 14)
#define PERF_SAMPLE_WEIGHT_STRUCT (1U << 24)
