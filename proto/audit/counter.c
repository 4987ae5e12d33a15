#include "tally/audit/counter.h"

#include <math.h>

#include "proto/audit/topdown.h"

/* Keeps the scaling of absurd facts inside 128 bits, with room to add many of them. */
#define MOST_SCALED 0x1p100L

/* The widest cores retire about ten instructions in a cycle. */
#define MOST_IPC 16
/* Some PMUs count prefetches among misses but not among accesses, so 100% is no hard limit. */
#define MOST_MISSES 2

static const struct tally_ratio_kind ratio_kinds[] = {
	{ "ipc", "instructions per cycle", "instructions", "cycles", false, MOST_IPC },
	{ "branch_miss_rate", "of branches", "branch-misses", "branches", true, 1.1 },
	{ "cache_miss_rate", "of cache references", "cache-misses", "cache-references", true,
	  MOST_MISSES },
	{ "l1d_miss_rate", "of L1 data loads", "L1-dcache-load-misses", "L1-dcache-loads", true,
	  MOST_MISSES },
	{ "l1i_miss_rate", "of L1 instruction loads", "L1-icache-load-misses", "L1-icache-loads",
	  true, MOST_MISSES },
	{ "llc_miss_rate", "of last-level loads", "LLC-load-misses", "LLC-loads", true,
	  MOST_MISSES },
	{ "dtlb_miss_rate", "of data TLB loads", "dTLB-load-misses", "dTLB-loads", true,
	  MOST_MISSES },
	{ "frontend_stall_rate", "of cycles", "stalled-cycles-frontend", "cycles", true,
	  MOST_MISSES },
	{ "backend_stall_rate", "of cycles", "stalled-cycles-backend", "cycles", true,
	  MOST_MISSES },
	{ "branch_misses_per_instruction", "of instructions", "branch-misses", "instructions", true,
	  1.1 },
	{ "cache_misses_per_instruction", "of instructions", "cache-misses", "instructions", true,
	  INFINITY },
};

static const struct {
	const char *alias, *name;
} aliases[] = {
	{ "cpu-cycles", "cycles" },
	{ "branch-instructions", "branches" },
	{ "idle-cycles-frontend", "stalled-cycles-frontend" },
	{ "idle-cycles-backend", "stalled-cycles-backend" },
};

static u128 scale(u128 value, u128 whole_ns, u128 seen_ns)
{
	long double more = (long double)value * (whole_ns - seen_ns) / seen_ns;

	return value + (u128)fminl(more + 0.5L, MOST_SCALED);
}

struct tally_estimate tally_estimate_of(const struct tally_facts *facts)
{
	u128 count = facts->sum[SUM_COUNT], estimate = facts->sum[SUM_ESTIMATE];
	u128 enabled = facts->sum[SUM_ENABLED_NS], running = facts->sum[SUM_RUNNING_NS];
	u128 unscheduled = facts->sum[SUM_UNSCHEDULED_NS];

	if (!(facts->flags & TALLY_FLAG(OPENED)))
		return (struct tally_estimate){ COUNTER_NOT_SUPPORTED };
	if (facts->flags & TALLY_FLAG(COUNT_UNKNOWN))
		return (struct tally_estimate){ COUNTER_COUNTED };
	/* This includes a task that slept throughout: it was never enabled, and truly counted 0. */
	if (running >= enabled)
		return (struct tally_estimate){ COUNTER_COUNTED, true, count };
	if (running == 0)
		return (struct tally_estimate){ COUNTER_NOT_COUNTED };
	/* An estimate below its own count was not made interval by interval. */
	if (estimate < count || unscheduled >= enabled)
		return (struct tally_estimate){ COUNTER_SCALED, true,
						scale(count, enabled, running) };
	return (struct tally_estimate){ COUNTER_SCALED, true,
					scale(estimate, enabled, enabled - unscheduled) };
}

const char *tally_counter_state_name(enum tally_counter_state state)
{
	static const char *const names[] = {
		[COUNTER_COUNTED] = "counted",
		[COUNTER_SCALED] = "scaled",
		[COUNTER_NOT_COUNTED] = "not_counted",
		[COUNTER_NOT_SUPPORTED] = "not_supported",
	};

	return names[state];
}

static bool means(struct tally_event_parts event, const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(aliases); i++)
		if (tally_event_is_named(event, aliases[i].alias))
			return strcmp(aliases[i].name, name) == 0;
	return tally_event_is_named(event, name);
}

struct tally_digits tally_amount_text(const char *unit, i128 amount)
{
	struct tally_digits digits;

	if (strcmp(unit, TALLY_UNIT_NS) != 0)
		return tally_digits_grouped(amount);
	if (amount > -NS_PER_S && amount < NS_PER_S)
		g_snprintf(digits.text, sizeof(digits.text), "%.2f ms", (double)amount / NS_PER_MS);
	else
		g_snprintf(digits.text, sizeof(digits.text), "%.3f s", (double)amount / NS_PER_S);
	return digits;
}

const struct tally_ratio_kind *tally_ratio_kind_of(const char *numerator, const char *denominator)
{
	struct tally_event_parts above = tally_event_split(numerator),
				 below = tally_event_split(denominator);

	if (!tally_event_same_scope(above, below))
		return NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(ratio_kinds); i++)
		if (means(above, ratio_kinds[i].numerator) &&
		    means(below, ratio_kinds[i].denominator))
			return &ratio_kinds[i];
	return NULL;
}

/* The input to divide `numerator` by: the first of its own group, else the first of any. */
static size_t find_denominator(const struct tally_ratio_kind *kind,
			       const struct tally_ratio_input *inputs, size_t n_inputs,
			       const struct tally_ratio_input *numerator)
{
	size_t found = n_inputs;

	for (size_t i = 0; i < n_inputs; i++) {
		if (tally_ratio_kind_of(numerator->event, inputs[i].event) != kind)
			continue;
		if (inputs[i].group == numerator->group)
			return i;
		found = MIN(found, i);
	}
	return found;
}

static void add_quotients(GArray *ratios, const struct tally_ratio_input *inputs, size_t n_inputs,
			  size_t numerator)
{
	struct tally_event_parts event = tally_event_split(inputs[numerator].event);

	for (size_t i = 0; i < G_N_ELEMENTS(ratio_kinds); i++) {
		const struct tally_ratio_kind *kind = &ratio_kinds[i];

		if (!means(event, kind->numerator))
			continue;

		size_t below = find_denominator(kind, inputs, n_inputs, &inputs[numerator]);
		struct tally_ratio ratio = {
			kind, numerator, { { numerator, 1, 0 }, { below, 0, 1 } }, 2
		};

		if (below < n_inputs)
			g_array_append_val(ratios, ratio);
	}
}

bool tally_ratio_can_use(const struct tally_ratio_input *input, const struct tally_facts *facts)
{
	return tally_estimate_of(facts).known &&
	       (!input->in_slots || facts->flags & TALLY_FLAG(SLOTS));
}

/* A difference of two estimates can come out below zero. */
double tally_ratio_of(const struct tally_ratio *ratio, const double *values)
{
	double above = 0, below = 0;

	for (size_t i = 0; i < ratio->n_terms; i++) {
		above += ratio->terms[i].above * values[i];
		below += ratio->terms[i].below * values[i];
	}
	return below > 0 ? MAX(above, 0) / below : NAN;
}

ptrdiff_t tally_ratio_denominator(const struct tally_ratio *ratio)
{
	ptrdiff_t found = -1;

	for (size_t i = 0; i < ratio->n_terms; i++) {
		if (ratio->terms[i].below && found >= 0)
			return -1;
		if (ratio->terms[i].below)
			found = (ptrdiff_t)ratio->terms[i].input;
	}
	return found;
}

GArray *tally_ratios_derive(const struct tally_ratio_input *inputs, size_t n_inputs)
{
	GArray *ratios = g_array_new(false, false, sizeof(struct tally_ratio));

	for (size_t i = 0; i < n_inputs; i++) {
		add_quotients(ratios, inputs, n_inputs, i);
		topdown_add_ratios(ratios, inputs, n_inputs, i);
	}
	for (size_t i = 0; i < ratios->len; i++) {
		struct tally_ratio *ratio = &g_array_index(ratios, struct tally_ratio, i);
		double values[TALLY_RATIO_MOST_TERMS];

		ratio->one_group = true;
		for (size_t term = 0; term < ratio->n_terms; term++) {
			const struct tally_ratio_input *input = &inputs[ratio->terms[term].input];

			values[term] = input->value;
			ratio->one_group &= input->group == inputs[ratio->numerator].group;
		}
		ratio->value = tally_ratio_of(ratio, values);
	}
	return ratios;
}
