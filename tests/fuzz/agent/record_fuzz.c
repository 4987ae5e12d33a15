/* The input is the parts of an attr that decide a record's layout, and then the record. */
#include "agent/perf/record.h"
#include "tally/base/cursor.h"
#include "tests/support/fuzz.h"

/* The sanitizer checks that each byte is inside the record. */
static void touch(const void *bytes, size_t size)
{
	g_free(g_memdup2(bytes, size));
}

static void touch_sample(const struct perf_event_attr *attr, const struct record_sample *sample)
{
	uint64_t value;

	touch(sample->chain, sample->chain_length * sizeof(uint64_t));
	touch(sample->regs, __builtin_popcountll(sample->regs_mask) * sizeof(uint64_t));
	touch(sample->stack, sample->stack_asked_bytes);
	g_assert(sample->stack_bytes <= sample->stack_asked_bytes);
	g_assert(((uintptr_t)sample->chain | (uintptr_t)sample->regs) % sizeof(uint64_t) == 0);
	for (unsigned member = 0; record_read_value(attr, sample, member, &value); member++)
		;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, size);
	struct perf_event_attr attr = { 0 };
	struct record record;

	attr.sample_type = cursor_u32(&input);
	attr.branch_sample_type = cursor_u32(&input);
	attr.read_format = cursor_u8(&input);
	attr.sample_regs_user = cursor_u8(&input);
	attr.sample_regs_intr = cursor_u8(&input);
	attr.sample_id_all = cursor_u8(&input) & 1;

	g_autofree void *bytes = g_memdup2(input.at, input.left);

	if (!record_parse(&attr, bytes, input.left, &record))
		return 0;
	if (record.type == PERF_RECORD_SAMPLE)
		touch_sample(&attr, &record.sample);
	if (record.type == PERF_RECORD_MMAP2)
		touch(record.mmap.build_id, record.mmap.build_id_length);
	g_free(g_strdup(record.type == PERF_RECORD_MMAP2     ? record.mmap.path
			: record.type == PERF_RECORD_COMM    ? record.comm
			: record.type == PERF_RECORD_CGROUP  ? record.cgroup.path
			: record.type == PERF_RECORD_KSYMBOL ? record.ksymbol.name
							     : NULL));
	return 0;
}
