/* It reads /proc/PID/mem, so the service can forbid process_vm_readv() with its writing twin. */
#include "agent/files/memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/files/proc.h"

struct request {
	uint32_t tid, n_ranges;
	struct {
		uint64_t address, size;
	} ranges[MEMORY_MAX_RANGES];
};

/* The reply has a byte for each range that says whether it was read, and then the range. */
static bool read_job(const void *bytes, struct reader_reply *reply)
{
	const struct request *request = bytes;
	int fd = proc_open((pid_t)request->tid, "mem", O_RDONLY);
	uint8_t *out = reply->bytes;

	if (fd < 0)
		return false;
	for (size_t i = 0; i < request->n_ranges; i++) {
		uint64_t size = request->ranges[i].size;

		*out = pread(fd, out + 1, size, (off_t)request->ranges[i].address) == (ssize_t)size;
		if (!*out)
			memset(out + 1, 0, size);
		out += 1 + size;
	}
	close(fd);
	return true;
}

bool memory_read_ranges(pid_t tid, struct memory_range *ranges, size_t n_ranges)
{
	struct request request;
	size_t total = 0;
	char path[32];

	g_assert(n_ranges <= MEMORY_MAX_RANGES);
	request.tid = tid;
	request.n_ranges = n_ranges;
	for (size_t i = 0; i < n_ranges; i++) {
		request.ranges[i].address = ranges[i].address;
		total += request.ranges[i].size = ranges[i].size;
	}
	g_assert(total <= MEMORY_MAX_BYTES);
	snprintf(path, sizeof(path), "/proc/%d/mem", tid);

	g_autofree uint8_t *bytes = g_malloc0(total + n_ranges);
	struct reader_reply reply = { bytes, total + n_ranges };
	struct reader_call call = { read_job, &request,
				    offsetof(struct request, ranges) +
					    n_ranges * sizeof(*request.ranges),
				    path };
	bool answered = proc_exists(tid) && reader_run(&call, &reply) == READ_OK, all = true;
	const uint8_t *in = bytes;

	for (struct memory_range *range = ranges; range < ranges + n_ranges; range++) {
		range->was_read = answered && *in;
		all &= range->was_read;
		memcpy(range->buffer, in + 1, range->size);
		in += 1 + range->size;
	}
	return all;
}

bool memory_read(pid_t tid, uint64_t address, void *buffer, size_t size)
{
	return memory_read_ranges(tid, &(struct memory_range){ address, size, buffer }, 1);
}
