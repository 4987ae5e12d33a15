#include "tests/support/machine.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/unit.h"

void machine_need_perf_events(uint64_t read_format)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.read_format = read_format,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
	long fd = syscall(SYS_perf_event_open, &attr, 0L, -1L, -1L, 0L);

	if (fd < 0) {
		print_message("needs perf_event_open with read_format %#llx: %s\n",
			      attr.read_format, g_strerror(errno));
		skip();
	}
	close((int)fd);
}
