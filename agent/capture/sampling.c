#include "agent/capture/sampling.h"

#include <inttypes.h>
#include <unistd.h>

#include "agent/capture/dither.h"
#include "agent/perf/bts.h"
#include "agent/perf/probe.h"

#define DEFAULT_RATE_HZ 99
#define DEFAULT_STACK_BYTES (32 * KIB)
#define MAX_LARGE_COPY_RATE_HZ 1100 /* above -F 1000, however its period is dithered */
#define MAX_RECORD_BYTES 65535
#define TIMER_FLOOR_NS 10000 /* the kernel runs no sampling timer faster */

/*
 * A ring holds half a second where the budget allows, and a tenth even where it does not. The first
 * two limits and the floor are doubled for large copies of the stack.
 */
#define RING_BUDGET_BYTES (16 * MIB)
#define RING_MAX_BYTES (8 * MIB)
#define RING_MIN_BYTES (32 * KIB)
#define RING_MAX_FLOOR_BYTES (512 * KIB)
#define RING_MIN_SAMPLES 3
/* What is assumed of an event whose rate cannot be known beforehand. */
#define UNKNOWN_RATE_HZ 1000

bool sampling_check(const struct capture_spec *spec, GError **error)
{
	if (spec->period > INT64_MAX)
		return tally_fail(error, TALLY_ERROR_INVALID, "a period may be at most 2^63-1");
	if (spec->stack_bytes > EVENT_MAX_STACK_BYTES)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the kernel copies at most %d bytes of a stack",
				  EVENT_MAX_STACK_BYTES);
	if (spec->ring_pages > SPEC_MAX_RING_PAGES)
		return tally_fail(error, TALLY_ERROR_INVALID, "a ring may have at most %u pages",
				  SPEC_MAX_RING_PAGES);
	return true;
}

static bool is_clock(const struct perf_event_attr *attr)
{
	return event_is_clock(attr->type, attr->config);
}

/* About how often the event happens in a second on a busy CPU; 0 where each one is wanted. */
static uint64_t usual_per_second(const struct perf_event_attr *attr)
{
	uint64_t generic = attr->config & PERF_HW_EVENT_MASK;

	if (is_clock(attr))
		return NS_PER_S;
	if (attr->type == PERF_TYPE_SOFTWARE &&
	    (generic == PERF_COUNT_SW_PAGE_FAULTS || generic == PERF_COUNT_SW_PAGE_FAULTS_MIN))
		return 10000;
	if (event_is_software(attr->type))
		return 0;
	if (attr->type == PERF_TYPE_HARDWARE &&
	    (generic == PERF_COUNT_HW_CPU_CYCLES || generic == PERF_COUNT_HW_INSTRUCTIONS ||
	     generic == PERF_COUNT_HW_REF_CPU_CYCLES))
		return 3 * NS_PER_S;
	if (attr->type == PERF_TYPE_HARDWARE &&
	    (generic == PERF_COUNT_HW_CACHE_MISSES || generic == PERF_COUNT_HW_BRANCH_MISSES))
		return 10000000;
	return 300000000;
}

/* The kernel lowers its maximum by itself when samples take long, and refuses any higher rate. */
static uint64_t most_rate_hz(void)
{
	int64_t most_hz;

	return probe_sysctl("perf_event_max_sample_rate", &most_hz) && most_hz > 0
		       ? (uint64_t)most_hz
		       : UINT64_MAX;
}

static char *set_period(struct perf_row *row, uint64_t period)
{
	row->attr.sample_period = period;
	if (!is_clock(&row->attr) || period >= TIMER_FLOOR_NS)
		return NULL;
	row->attr.sample_period = TIMER_FLOOR_NS;
	return g_strdup_printf("the period of '%s' is %d ns, the shortest that its timer has",
			       row->name, TIMER_FLOOR_NS);
}

/* For a clock the kernel's frequency mode is only a fixed period, so Tally chooses that itself. */
static char *set_rate(struct perf_row *row, uint64_t asked_hz, bool frequency_mode)
{
	struct perf_event_attr *attr = &row->attr;
	uint64_t most_hz = most_rate_hz(), rate_hz = MIN(asked_hz, most_hz);
	char *note = NULL;

	if (frequency_mode && !is_clock(attr)) {
		row->flags |= TALLY_FLAG(FREQUENCY);
		attr->freq = 1;
		attr->sample_freq = rate_hz;
	} else {
		note = set_period(row, MAX(usual_per_second(attr) / rate_hz, 1));
	}
	if (is_clock(attr)) {
		row->nominal_ns = attr->sample_period;
		row->least_period_ns = MAX(NS_PER_S / most_hz, TIMER_FLOOR_NS);
		attr->sample_period = dither_first_period(row);
	}
	if (note || rate_hz == asked_hz)
		return note;
	return g_strdup_printf("sampling at %" PRIu64 " Hz, not %" PRIu64
			       ": that is kernel.perf_event_max_sample_rate",
			       rate_hz, asked_hz);
}

char *sampling_set_period(struct perf_row *row, const struct event *event,
			  const struct capture_spec *spec)
{
	bool own = event->period || event->frequency_hz;
	uint64_t period = own ? event->period : spec->period;
	uint64_t frequency_hz = own ? event->frequency_hz : spec->frequency_hz;

	row->flags |= TALLY_FLAG(SAMPLED);
	if (frequency_hz)
		return set_rate(row, frequency_hz, true);
	if (period)
		return set_period(row, period);
	return set_rate(row, spec->rate_hz ? spec->rate_hz : DEFAULT_RATE_HZ, false);
}

static uint64_t rate_of(const struct perf_event_attr *attr)
{
	return attr->freq	? attr->sample_freq
	       : is_clock(attr) ? NS_PER_S / attr->sample_period + 1
				: UNKNOWN_RATE_HZ;
}

static unsigned choose_stack_bytes(const struct perf_event_attr *attr, const struct event *event,
				   const struct capture_spec *spec)
{
	if (event->stack_bytes || spec->stack_bytes)
		return ((event->stack_bytes ?: spec->stack_bytes) + 7) / 8 * 8;
	return spec->affords_large_copies && (attr->freq || is_clock(attr)) &&
			       rate_of(attr) <= MAX_LARGE_COPY_RATE_HZ
		       ? EVENT_MAX_STACK_BYTES
		       : DEFAULT_STACK_BYTES;
}

void sampling_set_fields(struct perf_row *row, const struct event *event,
			 const struct capture_spec *spec, bool cgroup_ids)
{
	struct perf_event_attr *attr = &row->attr;
	enum call_graph call_graph = event->callers == CALLERS_USUAL  ? spec->call_graph
				     : event->callers == CALLERS_NONE ? CALL_GRAPH_NONE
				     : event->callers == CALLERS_FP   ? CALL_GRAPH_FP
								      : CALL_GRAPH_AUTO;

	if (row->uses_bts)
		call_graph = CALL_GRAPH_NONE;
	attr->sample_id_all = 1;
	attr->sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	/*
	 * Asking for the period makes any other software event sample each hit, whatever its own.
	 */
	if (attr->freq || is_clock(attr) || attr->sample_period == 1)
		attr->sample_type |= PERF_SAMPLE_PERIOD;
	if (cgroup_ids)
		attr->sample_type |= PERF_SAMPLE_CGROUP;
	if (call_graph != CALL_GRAPH_NONE)
		attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
	if (call_graph != CALL_GRAPH_AUTO)
		return;
	attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr->sample_regs_user = resolver_regs_mask();
	attr->sample_stack_user = choose_stack_bytes(attr, event, spec);
}

/* A clock counts time that it is told not to sample. So that time is sampled too, and tallied. */
void sampling_set_exclusions(struct perf_row *row, bool kernel_mode)
{
	struct perf_event_attr *attr = &row->attr;

	/* Recent kernels refuse a call chain that could hold kernel frames, even under :u. */
	attr->exclude_callchain_kernel = !kernel_mode;
	/* Branches that are not taken are counted, and never sampled. */
	if (row->uses_bts)
		row->flags |= TALLY_FLAG(EXCLUDED_UNKNOWN);
	if (!is_clock(attr))
		return;
	if (!kernel_mode) {
		row->flags |= TALLY_FLAG(EXCLUDED_UNKNOWN);
		return;
	}
	row->skip_idle = true;
	row->skip_user = attr->exclude_user;
	row->skip_kernel = attr->exclude_kernel;
	attr->exclude_user = attr->exclude_kernel = attr->exclude_hv = 0;
}

size_t sampling_time_offset(const struct perf_event_attr *attr,
			    const struct perf_event_header *header)
{
	if (header->type == PERF_RECORD_SAMPLE)
		return sizeof(*header) + 2 * sizeof(uint64_t);
	return header->size - (attr->sample_type & PERF_SAMPLE_ID ? 2 : 1) * sizeof(uint64_t);
}

/* At most, but for the words of a group read: one for each field, and those that vary. */
static size_t sample_bytes(const struct perf_event_attr *attr)
{
	size_t words = 2 + __builtin_popcountll(attr->sample_type) +
		       __builtin_popcountll(attr->sample_regs_user);

	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		words += PERF_MAX_STACK_DEPTH + PERF_MAX_CONTEXTS_PER_STACK;
	return MIN(words * sizeof(uint64_t) + attr->sample_stack_user, MAX_RECORD_BYTES);
}

/* The most that the kernel writes at once. */
static size_t burst_bytes(const struct perf_row *row)
{
	return sample_bytes(&row->attr) * (row->uses_bts ? BTS_MOST_RECORDS : 1);
}

static size_t ring_of_at_least(size_t bytes)
{
	return MAX((size_t)1 << g_bit_storage(bytes - 1), (size_t)getpagesize());
}

/* The kernel keeps a ring from filling wholly, and may put a LOST record before the sample. */
size_t sampling_least_ring_bytes(const struct perf_row *row)
{
	return ring_of_at_least(burst_bytes(row) + 8 * sizeof(uint64_t));
}

size_t sampling_ring_bytes(const struct perf_row *row, unsigned n_rings)
{
	const struct perf_event_attr *attr = &row->attr;
	size_t per_second = rate_of(attr) * burst_bytes(row);
	size_t scale = attr->sample_stack_user > DEFAULT_STACK_BYTES ? 2 : 1;
	size_t wanted = attr->freq || is_clock(attr) ? per_second / 2 : MAX(per_second / 2, MIB);
	size_t least = MAX(MIN(per_second / 10, scale * RING_MAX_FLOOR_BYTES),
			   RING_MIN_SAMPLES * burst_bytes(row));
	size_t bytes = ring_of_at_least(CLAMP(wanted, RING_MIN_BYTES, scale * RING_MAX_BYTES));

	while (bytes * n_rings > scale * RING_BUDGET_BYTES &&
	       bytes / 2 >= MAX(least, RING_MIN_BYTES))
		bytes /= 2;
	return MAX(bytes, ring_of_at_least(least));
}

int64_t sampling_fill_ns(const struct perf_event_attr *attr, size_t ring_bytes)
{
	if (!is_clock(attr))
		return 0;
	return ring_bytes / sample_bytes(attr) * MIN(attr->sample_period, NS_PER_S);
}
