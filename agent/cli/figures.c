#include "agent/cli/figures.h"

#include <math.h>

void mean_add(struct mean *mean, long double value)
{
	long double step = value - mean->mean;

	if (isnan(value))
		return;
	mean->mean += step / ++mean->n;
	mean->squares += step * (value - mean->mean);
}

struct figure mean_figure(const struct mean *mean)
{
	bool varies = mean->n > 1 && mean->mean;

	return (struct figure){ mean->mean,
				varies ? sqrtl(mean->squares / (mean->n - 1)) / fabsl(mean->mean)
				       : NAN,
				mean->n > 0 };
}

struct figure figure_of(const struct row *row, int figure)
{
	struct mean mean = { 0 };

	for (size_t run = 0; run < row->result->n_runs; run++) {
		if (row->position >= row->result->runs[run]->n_events)
			continue;

		const struct tally_event_result *event =
			&row->result->runs[run]->events[row->position];

		if (figure >= TALLY_FIGURES)
			mean_add(&mean, figure == FIGURE_AMOUNT ? event->amount : event->spread);
		else if (event->figures[figure].known)
			mean_add(&mean, (long double)event->figures[figure].value);
	}
	return mean_figure(&mean);
}

struct figure figure_of_value(const struct row *row)
{
	return figure_of(row, row->first->has_amount ? FIGURE_AMOUNT : FIGURE_SCALED);
}

static const struct tally_ratio *first_metric(const TallyAuditResult *run, size_t position)
{
	for (size_t i = 0; i < run->metrics->len; i++)
		if (g_array_index(run->metrics, struct tally_ratio, i).numerator == position)
			return &g_array_index(run->metrics, struct tally_ratio, i);
	return NULL;
}

const struct tally_ratio *figure_of_metric(const struct row *row, double *value)
{
	const struct tally_ratio *first = NULL;
	struct mean mean = { 0 };

	for (size_t run = 0; run < row->result->n_runs; run++) {
		const struct tally_ratio *metric =
			first_metric(row->result->runs[run], row->position);

		first = first ?: metric;
		mean_add(&mean, metric ? metric->value : NAN);
	}
	*value = (double)mean.mean * (first && first->kind->is_share ? 100 : 1);
	return first;
}
