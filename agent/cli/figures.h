/* The figures of one event, as means over the runs. */
#pragma once

#include "tally/audit/result.h"

/* A figure over the runs that know it. */
struct figure {
	long double mean;
	double spread; /* the standard deviation, as a share of the mean; NaN for one run */
	bool known;
};

/* One event, in each of the runs. */
struct row {
	const TallyRunsResult *result;
	size_t position;
	const struct tally_event_result *first;
	double elapsed_ns;
};

/* Welford's running mean and variance. */
struct mean {
	long double n, mean, squares;
};

/* The real numbers of an event, which figure_of() takes beside enum tally_figure. */
enum { FIGURE_AMOUNT = TALLY_FIGURES, FIGURE_SPREAD };

/* NaN is left out. */
void mean_add(struct mean *mean, long double value);
struct figure mean_figure(const struct mean *mean);
struct figure figure_of(const struct row *row, int figure);
/* Its count, scaled, and in its PMU's unit if it has one. */
struct figure figure_of_value(const struct row *row);
/* Its first derived metric, which is its most telling, with the mean for its value; or NULL. */
const struct tally_ratio *figure_of_metric(const struct row *row, double *value);
