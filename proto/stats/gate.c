#include "tally/stats/gate.h"

#include <math.h>

#include "proto/stats/test.h"

/* A change as a share of the base's whole, with what is known of its noise. */
struct growth {
	double size, bias;
	struct tally_variance variance;
	double p;
};

static struct growth growth_of_cost(const struct tally_cost_change *cost, double whole)
{
	return (struct growth){ cost->excess / whole,
				cost->bias[0] / whole,
				{ cost->variance.value / (whole * whole),
				  cost->variance.degrees_of_freedom },
				cost->p };
}

static struct growth growth_of_function(const TallyDiff *diff, const struct tally_change *change)
{
	const struct tally_share_change *share = &change->of[MEASURE_SELF];
	const struct tally_cost_change *cost = &change->cost[change->measure];

	if (diff->basis == BASIS_SHARE)
		return (struct growth){ tally_share_change_size(share), share->bias[0],
					share->variance, share->p };
	/* One that only failed to get cheaper along with the others has not grown. */
	if (cost->costs[SIDE_MAIN] <= cost->costs[SIDE_BASE] || change->role == ROLE_MOVED ||
	    change->role == ROLE_INHERITED)
		return (struct growth){ .p = NAN };
	return growth_of_cost(cost, diff->common_ratio * diff->whole.costs[SIDE_BASE]);
}

/* How many more runs on each side would make `distance` stand out from the noise at `level`. */
static size_t runs_to_settle(const TallyDiff *diff, struct tally_variance variance, double distance,
			     double level)
{
	size_t now = MIN(diff->summary.n_runs[0], diff->summary.n_runs[1]);

	for (size_t runs = MAX(now + 1, MIN_RUNS); distance > 0 && runs <= TALLY_GATE_MOST_RUNS;
	     runs++) {
		struct tally_variance then = { variance.value * (double)now / (double)runs,
					       2 * ((double)runs - 1) };

		if (tally_t_test(then, distance) < level)
			return runs - now;
	}
	return 0;
}

static void judge_whole(struct tally_gate *gate, const TallyDiff *diff)
{
	struct growth growth = growth_of_cost(&diff->whole, diff->whole.costs[SIDE_BASE]);
	double interval[2], over = growth.size - gate->limit;

	gate->growth = growth.size;
	if (!tally_cost_change_interval(&diff->whole, interval) || interval[1] <= 1 + gate->limit)
		return;
	if (interval[0] > 1 + gate->limit) {
		gate->outcome = GATE_FAILED;
		return;
	}
	gate->outcome = GATE_UNSURE;
	gate->more_runs = runs_to_settle(diff, growth.variance,
					 fabs(over) - diff->whole.bias[over < 0] /
							      diff->whole.costs[SIDE_BASE],
					 TALLY_DIFF_LEVEL);
}

struct tally_gate tally_gate_judge(const TallyDiff *diff, double limit)
{
	struct tally_gate gate = { GATE_PASSED, limit, .growth = NAN };
	double level = TALLY_DIFF_LEVEL / fmax(diff->summary.n_comparisons, 1);

	if (diff->basis == BASIS_COST)
		judge_whole(&gate, diff);
	/* The most telling come first, and a function says more than the whole does. */
	for (size_t i = 0; i < diff->changes->len; i++) {
		const struct tally_change *change = tally_diff_change(diff, i);
		struct growth growth = growth_of_function(diff, change);

		if (isnan(growth.p) || growth.size <= limit)
			continue;
		if (tally_is_significant(growth.p))
			return (struct tally_gate){ GATE_FAILED, limit, change->name, growth.size };
		if (gate.outcome != GATE_FAILED && !gate.function)
			gate = (struct tally_gate){ GATE_UNSURE, limit, change->name, growth.size,
						    runs_to_settle(diff, growth.variance,
								   growth.size - growth.bias,
								   level) };
	}
	return gate;
}

char *tally_gate_message(const struct tally_gate *gate)
{
	GString *out = g_string_new(NULL);

	if (gate->outcome == GATE_PASSED) {
		g_string_printf(out, "passed: nothing grew by more than %g%% of the whole",
				100 * gate->limit);
		return g_string_free(out, false);
	}
	g_string_append(out, gate->outcome == GATE_FAILED ? "failed: " : "unsure: ");
	if (gate->function)
		g_string_append_printf(out, "%s grew by %.1f%% of the whole", gate->function,
				       100 * gate->growth);
	else
		g_string_append_printf(out, "the whole changed by %+.1f%%", 100 * gate->growth);
	if (gate->outcome == GATE_FAILED)
		g_string_append_printf(out, ", and the limit is %g%%", 100 * gate->limit);
	else if (gate->more_runs)
		g_string_append_printf(out,
				       "; about %zu more run%s on each side would tell whether it "
				       "is past the limit of %g%%",
				       gate->more_runs, gate->more_runs == 1 ? "" : "s",
				       100 * gate->limit);
	else
		g_string_append_printf(out,
				       "; that is too near to the limit of %g%%, or too many "
				       "samples are missing, for more runs to settle it",
				       100 * gate->limit);
	return g_string_free(out, false);
}
