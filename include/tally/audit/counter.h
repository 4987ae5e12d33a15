/* What a counter's facts mean: its state, its scaled value, and the ratios between counters. */
#pragma once

#include "tally/wire/facts.h"

enum tally_counter_state {
	COUNTER_COUNTED,
	COUNTER_SCALED,
	COUNTER_NOT_COUNTED,
	COUNTER_NOT_SUPPORTED,
};

struct tally_estimate {
	enum tally_counter_state state;
	bool known; /* false if it never ran, or only its samples were recorded */
	u128 scaled;
};

struct tally_estimate tally_estimate_of(const struct tally_facts *facts);
const char *tally_counter_state_name(enum tally_counter_state state);

/* "94,652", or for nanoseconds "81.02 ms". */
struct tally_digits tally_amount_text(const char *unit, i128 amount);

/* A derived metric, such as instructions per cycle. */
struct tally_ratio_kind {
	const char *name;	 /* "ipc" */
	const char *description; /* "instructions per cycle"; for a share, "of branches" */
	const char *numerator, *denominator; /* NULL for one that has several formulas */
	bool is_share;
	double most; /* more than this is not plausible */
};

/*
 * The metric that `numerator` over `denominator` is, or NULL. Aliases are understood, and both
 * events must have the same PMU and modifiers.
 */
const struct tally_ratio_kind *tally_ratio_kind_of(const char *numerator, const char *denominator);

struct tally_ratio_input {
	const char *event;
	unsigned group;
	bool in_slots; /* it has FLAG_SLOTS */
	double value;  /* scaled; NaN where unknown */
};

#define TALLY_RATIO_MOST_TERMS 4

/* How many times an input counts in the sum above the line, and in the sum below it. */
struct tally_ratio_term {
	size_t input;
	int above, below;
};

struct tally_ratio {
	const struct tally_ratio_kind *kind;
	size_t numerator; /* the input that it is shown beside, which is its first term's */
	struct tally_ratio_term terms[TALLY_RATIO_MOST_TERMS];
	size_t n_terms;
	double value;	/* NaN where unknown */
	bool one_group; /* so all were counted over exactly the same time */
};

/* Whether one source's facts of that input can go into a ratio. */
bool tally_ratio_can_use(const struct tally_ratio_input *input, const struct tally_facts *facts);
/* The ratio of other values of the same events, one for each term. NaN where unknown. */
double tally_ratio_of(const struct tally_ratio *ratio, const double *values);
/* The input that it divides by; -1 if that is the sum of several. */
ptrdiff_t tally_ratio_denominator(const struct tally_ratio *ratio);

/*
 * Every metric that the inputs give, as an array of struct tally_ratio in order of numerator.
 * A denominator comes from the numerator's own group where that has one.
 */
GArray *tally_ratios_derive(const struct tally_ratio_input *inputs, size_t n_inputs);
