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
	const char *numerator, *denominator;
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
	double value; /* scaled; NaN where unknown */
};

struct tally_ratio {
	const struct tally_ratio_kind *kind;
	size_t numerator, denominator; /* indexes of the inputs */
	double value;		       /* NaN where unknown */
	bool one_group;		       /* so both were counted over exactly the same time */
};

/*
 * Every metric that the inputs give, as an array of struct tally_ratio in order of numerator.
 * A denominator comes from the numerator's own group where that has one.
 */
GArray *tally_ratios_derive(const struct tally_ratio_input *inputs, size_t n_inputs);
