/*
 * A record has no field tags: its layout follows from the attr of the event that wrote it, in the
 * order of the kernel's perf_output_sample(). Every field up to the user stack must therefore be
 * stepped over exactly. Nothing after the cgroup is used, so fields that later kernels append do
 * no harm.
 */
#include "agent/perf/record.h"

#include "agent/perf/bts.h"
#include "tally/base/cursor.h"

/* Linux 6.8: a word of counters for each branch follows the branch stack. */
#define BRANCH_COUNTERS (UINT64_C(1) << 19)
#define BUILD_ID_BYTES 20

/* Those that sample_id_all appends to every other record, at one word each. */
#define TRAILER_FIELDS                                                                             \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |             \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

static unsigned count_bits(uint64_t mask)
{
	return (unsigned)__builtin_popcountll(mask);
}

static const uint64_t *take_words(struct cursor *cursor, uint64_t count, size_t words_each)
{
	uint64_t bytes;

	if (__builtin_mul_overflow(count, words_each * sizeof(uint64_t), &bytes))
		bytes = UINT64_MAX;
	return cursor_take(cursor, bytes);
}

/* The kernel pads each field of variable size, and the words that follow are read in place. */
static const void *take_padded(struct cursor *cursor, uint64_t size, size_t size_field_bytes)
{
	return cursor_take(cursor, (size + size_field_bytes) % 8 ? UINT64_MAX : size);
}

static size_t read_time_words(uint64_t format)
{
	return count_bits(format &
			  (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
}

static size_t read_member_words(uint64_t format)
{
	return 1 + count_bits(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
}

static void parse_read(struct cursor *cursor, uint64_t format, struct record_sample *sample)
{
	struct cursor start = *cursor;
	uint64_t members = format & PERF_FORMAT_GROUP ? cursor_u64(cursor) : 1;

	take_words(cursor, read_time_words(format), 1);
	take_words(cursor, members, read_member_words(format));
	sample->read = (const uint64_t *)start.at;
	sample->read_words = (start.left - cursor->left) / sizeof(uint64_t);
}

static void skip_branches(struct cursor *cursor, uint64_t branch_type)
{
	uint64_t branches = cursor_u64(cursor);

	if (branch_type & PERF_SAMPLE_BRANCH_HW_INDEX)
		cursor_u64(cursor);
	take_words(cursor, branches, branch_type & BRANCH_COUNTERS ? 4 : 3);
}

static void parse_stack(struct cursor *cursor, struct record_sample *sample)
{
	uint64_t asked = cursor_u64(cursor);

	sample->stack = take_padded(cursor, asked, sizeof(uint64_t));
	sample->stack_asked_bytes = asked;
	sample->stack_bytes = asked ? cursor_u64(cursor) : 0;
	if (sample->stack_bytes > asked)
		cursor->failed = true;
}

static void skip_to_cgroup(struct cursor *cursor, const struct perf_event_attr *attr)
{
	uint64_t fields = attr->sample_type;

	if (fields & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT))
		cursor_u64(cursor);
	take_words(cursor, count_bits(fields & (PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION)),
		   1);
	if (fields & PERF_SAMPLE_REGS_INTR && cursor_u64(cursor) != PERF_SAMPLE_REGS_ABI_NONE)
		take_words(cursor, count_bits(attr->sample_regs_intr), 1);
	if (fields & PERF_SAMPLE_PHYS_ADDR)
		cursor_u64(cursor);
}

static void parse_task_and_time(struct cursor *cursor, uint64_t fields, struct record *record)
{
	if (fields & PERF_SAMPLE_TID) {
		record->pid = cursor_u32(cursor);
		record->tid = cursor_u32(cursor);
	}
	if (fields & PERF_SAMPLE_TIME)
		record->time_ns = cursor_u64(cursor);
}

static void parse_id_and_cpu(struct cursor *cursor, uint64_t fields, struct record *record)
{
	if (fields & PERF_SAMPLE_ID)
		record->id = cursor_u64(cursor);
	if (fields & PERF_SAMPLE_STREAM_ID)
		cursor_u64(cursor);
	if (fields & PERF_SAMPLE_CPU) {
		uint32_t cpu = cursor_u32(cursor);

		record->cpu = cpu > INT32_MAX ? -1 : (int32_t)cpu;
		cursor_u32(cursor);
	}
}

/*
 * Where the CPU gave the address, the mode may not be that address's. The branch trace store's is
 * always the kernel's, and a precise sample at the edge of the kernel may have the other side's.
 */
static void correct_mode(const struct perf_event_attr *attr, struct record *record)
{
	unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	uint64_t address = record->sample.ip;
	bool may_be_32_bit_kernel = address >> 31 == 1;

	if ((mode != PERF_RECORD_MISC_KERNEL && mode != PERF_RECORD_MISC_USER) || !address)
		return;
	if (bts_is_asked_for(attr) || (record->sample.precise && !may_be_32_bit_kernel))
		record->misc ^=
			mode ^ (address >> 63 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
}

static void parse_sample(struct cursor *cursor, const struct perf_event_attr *attr,
			 struct record *record)
{
	struct record_sample *sample = &record->sample;
	uint64_t fields = attr->sample_type;

	if (fields & PERF_SAMPLE_IDENTIFIER)
		record->id = cursor_u64(cursor);
	if (fields & PERF_SAMPLE_IP)
		sample->ip = cursor_u64(cursor);
	/* With :p Intel's address is one instruction late, and so is not marked as exact. */
	sample->precise =
		sample->ip && (attr->precise_ip || record->misc & PERF_RECORD_MISC_EXACT_IP);
	correct_mode(attr, record);
	parse_task_and_time(cursor, fields, record);
	if (fields & PERF_SAMPLE_ADDR)
		cursor_u64(cursor);
	parse_id_and_cpu(cursor, fields, record);
	if (fields & PERF_SAMPLE_PERIOD)
		sample->period = cursor_u64(cursor);
	else
		sample->period = attr->freq ? 1 : attr->sample_period;
	if (fields & PERF_SAMPLE_READ)
		parse_read(cursor, attr->read_format, sample);
	sample->wants_no_callers = !(fields & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER));
	if (fields & PERF_SAMPLE_CALLCHAIN) {
		sample->chain_length = cursor_u64(cursor);
		sample->chain = take_words(cursor, sample->chain_length, 1);
	}
	if (fields & PERF_SAMPLE_RAW)
		take_padded(cursor, cursor_u32(cursor), sizeof(uint32_t));
	if (fields & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(cursor, attr->branch_sample_type);
	if (fields & PERF_SAMPLE_REGS_USER)
		sample->regs_abi = cursor_u64(cursor);
	if (sample->regs_abi != PERF_SAMPLE_REGS_ABI_NONE) {
		sample->regs_mask = attr->sample_regs_user;
		sample->regs = take_words(cursor, count_bits(sample->regs_mask), 1);
	}
	if (fields & PERF_SAMPLE_STACK_USER)
		parse_stack(cursor, sample);
	skip_to_cgroup(cursor, attr);
	if (fields & PERF_SAMPLE_CGROUP)
		sample->cgroup_id = cursor_u64(cursor);
}

/* Takes the trailer off the end of `body`. */
static void parse_trailer(struct cursor *body, uint64_t fields, struct record *record)
{
	size_t size = count_bits(fields & TRAILER_FIELDS) * sizeof(uint64_t);

	if (size > body->left) {
		body->failed = true;
		return;
	}
	body->left -= size;

	struct cursor trailer = cursor_over(body->at + body->left, size);

	parse_task_and_time(&trailer, fields, record);
	parse_id_and_cpu(&trailer, fields, record);
	if (fields & PERF_SAMPLE_IDENTIFIER)
		record->id = cursor_u64(&trailer);
}

static void parse_file_identity(struct cursor *cursor, uint16_t misc, struct record_mmap *map)
{
	if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		map->build_id_length = cursor_u8(cursor);
		cursor_take(cursor, 3);
		map->build_id = cursor_take(cursor, BUILD_ID_BYTES);
		if (map->build_id_length > BUILD_ID_BYTES)
			cursor->failed = true;
	} else {
		map->major = cursor_u32(cursor);
		map->minor = cursor_u32(cursor);
		map->inode = cursor_u64(cursor);
		cursor_u64(cursor); /* the inode's generation */
	}
}

static void parse_mmap(struct cursor *cursor, struct record *record)
{
	struct record_mmap *map = &record->mmap;

	parse_task_and_time(cursor, PERF_SAMPLE_TID, record);
	map->start = cursor_u64(cursor);
	map->length = cursor_u64(cursor);
	map->file_offset = cursor_u64(cursor);
	if (record->type == PERF_RECORD_MMAP2) {
		parse_file_identity(cursor, record->misc, map);
		cursor_u64(cursor); /* its protection and flags */
	}
	map->path = cursor_string(cursor);
	record->type = PERF_RECORD_MMAP2;
}

/* The trailer's time is kept where there is one: it is the time that the rings are ordered by. */
static void parse_own_time(struct cursor *cursor, struct record *record)
{
	uint64_t time_ns = cursor_u64(cursor);

	if (!record->time_ns)
		record->time_ns = time_ns;
}

static void parse_other(struct cursor *cursor, struct record *record)
{
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		parse_mmap(cursor, record);
		break;
	case PERF_RECORD_COMM:
		parse_task_and_time(cursor, PERF_SAMPLE_TID, record);
		record->comm = cursor_string(cursor);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		record->pid = cursor_u32(cursor);
		record->task.parent_pid = cursor_u32(cursor);
		record->tid = cursor_u32(cursor);
		record->task.parent_tid = cursor_u32(cursor);
		parse_own_time(cursor, record);
		break;
	case PERF_RECORD_THROTTLE:
	case PERF_RECORD_UNTHROTTLE:
		parse_own_time(cursor, record);
		record->id = cursor_u64(cursor);
		break;
	case PERF_RECORD_LOST:
		record->id = cursor_u64(cursor);
		record->lost = cursor_u64(cursor);
		break;
	case PERF_RECORD_LOST_SAMPLES:
		record->lost = cursor_u64(cursor);
		break;
	case PERF_RECORD_CGROUP:
		record->cgroup.id = cursor_u64(cursor);
		record->cgroup.path = cursor_string(cursor);
		break;
	case PERF_RECORD_KSYMBOL:
		record->ksymbol.address = cursor_u64(cursor);
		record->ksymbol.length = cursor_u32(cursor);
		cursor_u16(cursor); /* its type */
		record->ksymbol.removed = cursor_u16(cursor) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
		record->ksymbol.name = cursor_string(cursor);
		break;
	default:
		break;
	}
}

bool record_parse(const struct perf_event_attr *attr, const void *bytes, size_t size,
		  struct record *record)
{
	struct cursor cursor = cursor_over(bytes, size);

	memset(record, 0, sizeof(*record));
	record->cpu = -1;
	record->type = cursor_u32(&cursor);
	record->misc = cursor_u16(&cursor);

	size_t stated = cursor_u16(&cursor);

	if (stated < sizeof(struct perf_event_header) || stated > size)
		return false;
	cursor.left -= size - stated;

	if (record->type == PERF_RECORD_SAMPLE) {
		parse_sample(&cursor, attr, record);
	} else {
		if (attr->sample_id_all)
			parse_trailer(&cursor, attr->sample_type, record);
		parse_other(&cursor, record);
	}
	return !cursor.failed;
}

bool record_read_value(const struct perf_event_attr *attr, const struct record_sample *sample,
		       unsigned member, uint64_t *value)
{
	uint64_t format = attr->read_format;
	size_t word = 0;

	if (format & PERF_FORMAT_GROUP)
		word = 1 + read_time_words(format) + member * read_member_words(format);
	else if (member)
		return false;
	if (word >= sample->read_words)
		return false;
	*value = sample->read[word];
	return true;
}
