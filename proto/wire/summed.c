#include "tally/wire/summed.h"

#include <math.h>

/* With these, the facts of any file that fits on a disk still add up without overflow. */
#define MAX_UPPER_SUM (UINT64_C(1) << 28)
#define MAX_REAL 0x1p200

G_STATIC_ASSERT(sizeof(double) == sizeof(uint64_t));

/* Copies 64-bit values, without the zeros at their end. */
static void *copy_trimmed(TallyArena *arena, const void *values, size_t n_values, size_t *n_copied)
{
	static const uint64_t zero;
	const char *bytes = values;
	size_t size = n_values * sizeof(zero);

	while (size && memcmp(bytes + size - sizeof(zero), &zero, sizeof(zero)) == 0)
		size -= sizeof(zero);
	*n_copied = size / sizeof(zero);
	return memcpy(tally_arena_alloc(arena, size), values, size);
}

Tally__SummedFacts *tally_summed_new(TallyArena *arena, const struct tally_facts *facts)
{
	Tally__SummedFacts *summed = tally_arena_alloc(arena, sizeof(*summed));
	uint64_t lower[TALLY_SUMS], upper[TALLY_SUMS];

	for (size_t i = 0; i < TALLY_SUMS; i++) {
		lower[i] = (uint64_t)facts->sum[i];
		upper[i] = facts->sum[i] >> 64;
	}
	tally__summed_facts__init(summed);
	summed->sums = copy_trimmed(arena, lower, TALLY_SUMS, &summed->n_sums);
	summed->sums_upper = copy_trimmed(arena, upper, TALLY_SUMS, &summed->n_sums_upper);
	summed->lows = copy_trimmed(arena, facts->low, TALLY_LOWS, &summed->n_lows);
	summed->highs = copy_trimmed(arena, facts->high, TALLY_HIGHS, &summed->n_highs);
	summed->reals = copy_trimmed(arena, facts->real, TALLY_REALS, &summed->n_reals);
	summed->flags = facts->flags;
	return summed;
}

void tally_summed_read(const Tally__SummedFacts *summed, struct tally_facts *facts)
{
	*facts = (struct tally_facts){ .flags = summed->flags };
	for (size_t i = 0; i < MIN(summed->n_sums, TALLY_SUMS); i++)
		facts->sum[i] = summed->sums[i];
	for (size_t i = 0; i < MIN(summed->n_sums_upper, TALLY_SUMS); i++)
		facts->sum[i] |= (u128)summed->sums_upper[i] << 64;
	for (size_t i = 0; i < MIN(summed->n_lows, TALLY_LOWS); i++)
		facts->low[i] = summed->lows[i];
	for (size_t i = 0; i < MIN(summed->n_highs, TALLY_HIGHS); i++)
		facts->high[i] = summed->highs[i];
	for (size_t i = 0; i < MIN(summed->n_reals, TALLY_REALS); i++)
		facts->real[i] = summed->reals[i];
}

bool tally_summed_is_valid(const Tally__SummedFacts *summed)
{
	struct tally_facts facts;

	tally_summed_read(summed, &facts);
	for (size_t i = 0; i < TALLY_SUMS; i++)
		if (facts.sum[i] >> 64 >= MAX_UPPER_SUM)
			return false;
	for (size_t i = 0; i < TALLY_REALS; i++)
		if (isnan(facts.real[i]) || facts.real[i] < 0 || facts.real[i] > MAX_REAL)
			return false;
	return facts.low[LOW_START_NS] <= facts.high[HIGH_END_NS] &&
	       facts.high[HIGH_END_NS] <= (uint64_t)(TALLY_MAX_UNIX_NS + TALLY_MAX_WINDOW_NS) &&
	       facts.high[HIGH_DURATION_NS] <= TALLY_MAX_WINDOW_NS &&
	       facts.low[LOW_WINDOW] <= facts.high[HIGH_WINDOW];
}
