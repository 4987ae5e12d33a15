#include "tally/stats/write_diff.h"

#include <math.h>

#include "proto/stats/test.h"

/* The most functions that are listed under one cause. */
#define MAX_INHERITORS 100
#define MAX_INHERITORS_IN_TABLE 8

static const char *const measure_names[] = { [MEASURE_SELF] = "self", [MEASURE_TOTAL] = "total" };

static double ratio_of(const struct tally_cost_change *cost)
{
	return cost->costs[SIDE_BASE] > 0 ? cost->costs[SIDE_MAIN] / cost->costs[SIDE_BASE] : NAN;
}

static void write_variation(GString *out, const struct tally_diff_summary *summary)
{
	const size_t *n_runs = summary->n_runs;

	if (summary->by_runs && MIN(n_runs[0], n_runs[1]) < MIN_RUNS)
		g_string_append_printf(out,
				       "an assumed variation of %.0f%% between runs: it takes %d "
				       "runs on each side to measure it",
				       100 * ASSUMED_RUN_SPREAD, MIN_RUNS);
	else if (summary->by_runs)
		g_string_append_printf(out, "the variation between %zu runs and the base's %zu",
				       n_runs[0], n_runs[1]);
	else if (!summary->by_hosts)
		g_string_append(
			out,
			"the variation over time alone: too few hosts to speak for any but these");
	else if (!summary->by_time)
		g_string_append(out, "the variation between hosts alone: too few time buckets to "
				     "speak for any other time");
	else
		g_string_append(out, "the variation between hosts and over time");
}

static char *test_message(const TallyDiff *diff)
{
	const struct tally_diff_summary *summary = &diff->summary;

	if (!summary->has_samples[0] || !summary->has_samples[1])
		return g_strdup_printf("the %s has no samples, so there is nothing to compare",
				       summary->has_samples[0] ? "base" : "selection");
	if (!noise_is_measured(summary))
		return g_strdup_printf(
			"too few hosts and time buckets to tell a change from noise: it takes %d "
			"hosts on one side, or %d buckets on both; widen the ranges or the match",
			MIN_CLUSTERS, MIN_CLUSTERS);

	GString *out = g_string_new(NULL);

	g_string_printf(out,
			"%zu function%s changed by more than noise in %zu comparisons, judged by ",
			summary->n_significant, summary->n_significant == 1 ? "" : "s",
			summary->n_comparisons);
	write_variation(out, summary);
	if (summary->n_undecided)
		g_string_append_printf(
			out, "; %zu more moved by what missing samples could explain%s, so %s",
			summary->n_undecided, diff->basis == BASIS_COST ? " (or cut stacks)" : "",
			summary->by_runs ? "mend what the audit finds"
					 : "leave out the hosts that lost them");
	return g_string_free(out, false);
}

/* Whether the whole changed because most functions did, and not because a few did. */
static bool moved_together(const TallyDiff *diff)
{
	return tally_is_significant(diff->whole.p) && !diff->summary.n_significant &&
	       log(diff->common_ratio) / log(ratio_of(&diff->whole)) > 0.5;
}

static char *whole_message(const TallyDiff *diff)
{
	const struct tally_cost_change *whole = &diff->whole;
	GString *out = g_string_new(NULL);
	double interval[2];

	if (!isnan(ratio_of(whole)))
		g_string_printf(out, "%s costs %.3g times as much: ",
				moved_together(diff) ? "everything" : "the whole", ratio_of(whole));
	g_string_append_printf(out, "%.4g %s per %s, from %.4g", whole->costs[SIDE_MAIN],
			       diff->cost_unit, diff->per, whole->costs[SIDE_BASE]);
	if (tally_cost_change_interval(whole, interval))
		g_string_append_printf(
			out, "; the ratio is within %.3g-%.3g, which is %s noise", interval[0],
			interval[1], tally_is_significant(whole->p) ? "more than" : "no more than");
	if (!isnan(diff->common_ratio) && !moved_together(diff))
		g_string_append_printf(out, "; most functions cost %.3g times as much",
				       diff->common_ratio);
	return g_string_free(out, false);
}

void tally_diff_write_summary(GString *out, const TallyDiff *diff)
{
	g_autofree char *whole = diff->basis == BASIS_COST ? whole_message(diff) : NULL;
	g_autofree char *test = test_message(diff);

	g_string_append_printf(out, "%s\n%s\n", whole ?: "shares are compared, not costs", test);
}

void tally_diff_write_base_note(GString *out, const char *lines)
{
	g_auto(GStrv) split = g_strsplit(lines, "\n", -1);

	for (char **line = split; *line; line++)
		if (**line)
			g_string_append_printf(out, "base: %s\n", *line);
}

static bool inherits_from(const struct tally_change *change, const struct tally_change *cause)
{
	return change->role == ROLE_INHERITED && change->related == cause->name;
}

/* Changes are in order of role, so there is no need to look past this many for an inheritor. */
static size_t count_changed(const TallyDiff *diff)
{
	size_t n = 0;

	while (n < diff->changes->len && tally_diff_change(diff, n)->role != ROLE_UNCHANGED)
		n++;
	return n;
}

static json_t *interval_json(bool known, const double interval[2])
{
	return known ? json_pack("[oo]", tally_json_real(interval[0]), tally_json_real(interval[1]))
		     : json_null();
}

static json_t *cost_json(const struct tally_cost_change *cost)
{
	double interval[2];
	bool tested = tally_cost_change_interval(cost, interval);

	return json_pack("{so so so so so so sb}", "base", tally_json_real(cost->costs[SIDE_BASE]),
			 "value", tally_json_real(cost->costs[SIDE_MAIN]), "ratio",
			 tally_json_real(ratio_of(cost)), "interval",
			 interval_json(tested, interval), "excess", tally_json_real(cost->excess),
			 "p", tally_json_real(cost->p), "significant",
			 tally_is_significant(cost->p));
}

static json_t *share_json(const struct tally_share_change *change)
{
	double interval[2];
	bool tested = tally_share_change_interval(change, interval);
	json_t *object = json_object();

	json_object_set_new(object, "base_value", tally_json_sum(change->values[SIDE_BASE]));
	json_object_set_new(object, "value", tally_json_sum(change->values[SIDE_MAIN]));
	json_object_set_new(object, "base_share", json_real(change->shares[SIDE_BASE]));
	json_object_set_new(object, "share", json_real(change->shares[SIDE_MAIN]));
	json_object_set_new(object, "change", json_real(tally_share_change_size(change)));
	json_object_set_new(object, "interval", interval_json(tested, interval));
	json_object_set_new(object, "p", tally_json_real(change->p));
	json_object_set_new(object, "significant", json_boolean(tally_is_significant(change->p)));
	return object;
}

static json_t *inheritors_json(const TallyDiff *diff, const struct tally_change *cause)
{
	size_t n = cause->role == ROLE_CAUSE ? count_changed(diff) : 0;
	json_t *names = json_array();

	for (size_t i = 0; i < n && json_array_size(names) < MAX_INHERITORS; i++)
		if (inherits_from(tally_diff_change(diff, i), cause))
			json_array_append_new(names, json_string(tally_diff_change(diff, i)->name));
	return names;
}

static json_t *change_json(const TallyDiff *diff, const struct tally_change *change)
{
	json_t *row =
		json_pack("{ss ss sb}", "name", change->name, "kind", tally_kind_text(change->kind),
			  "significant", tally_diff_is_significant(diff, change));

	if (diff->basis == BASIS_COST)
		json_object_update_new(
			row, json_pack("{ss so ss? so sb ss?}", "measure",
				       measure_names[change->measure], "cost",
				       cost_json(&change->cost[change->measure]), "cause",
				       change->role == ROLE_INHERITED ? change->related : NULL,
				       "inherited_by", inheritors_json(diff, change), "moved",
				       change->role == ROLE_MOVED, "moved_with",
				       change->role == ROLE_MOVED ? change->related : NULL));
	for (int measure = 0; measure < TALLY_MEASURES; measure++) {
		json_t *object = share_json(&change->of[measure]);

		if (diff->basis == BASIS_COST)
			json_object_set_new(object, "cost", cost_json(&change->cost[measure]));
		json_object_set_new(row, measure_names[measure], object);
	}
	return row;
}

static json_t *summary_json(const TallyDiff *diff)
{
	const struct tally_diff_summary *summary = &diff->summary;
	g_autofree char *message = test_message(diff);
	json_t *object = json_object();

	json_object_set_new(object, "enough", json_boolean(noise_is_measured(summary)));
	json_object_set_new(object, "message", json_string(message));
	json_object_set_new(object, "level", json_real(TALLY_DIFF_LEVEL));
	json_object_set_new(object, "comparisons", tally_json_sum(summary->n_comparisons));
	json_object_set_new(object, "significant", tally_json_sum(summary->n_significant));
	json_object_set_new(object, "undecided", tally_json_sum(summary->n_undecided));
	for (int side = 0; side < TALLY_SIDES; side++) {
		json_object_set_new(object, side ? "base_hosts" : "hosts",
				    tally_json_sum(summary->n_hosts[side]));
		json_object_set_new(object, side ? "base_buckets" : "buckets",
				    tally_json_sum(summary->n_buckets[side]));
		json_object_set_new(object, side ? "base_runs" : "runs",
				    summary->by_runs ? tally_json_sum(summary->n_runs[side])
						     : json_null());
	}
	return object;
}

static json_t *whole_json(const TallyDiff *diff)
{
	g_autofree char *message = whole_message(diff);
	json_t *total = cost_json(&diff->whole);

	json_object_set_new(total, "message", tally_json_text(message));
	return json_pack("{so so so so so so so}", "per", tally_json_text(diff->per), "cost_unit",
			 tally_json_text(diff->cost_unit), "exposure",
			 tally_json_real(diff->exposures[SIDE_MAIN]), "base_exposure",
			 tally_json_real(diff->exposures[SIDE_BASE]), "base_scale",
			 tally_json_real(tally_diff_base_scale(diff)), "total_cost", total,
			 "common_ratio", tally_json_real(diff->common_ratio));
}

json_t *tally_diff_json(const TallyDiff *diff, size_t max_rows)
{
	json_t *object = json_pack("{ss}", "basis", diff->basis == BASIS_COST ? "cost" : "share");
	json_t *rows = json_array();

	if (diff->basis == BASIS_COST)
		json_object_update_new(object, whole_json(diff));
	for (size_t i = 0; i < MIN(diff->changes->len, max_rows); i++)
		json_array_append_new(rows, change_json(diff, tally_diff_change(diff, i)));
	json_object_set_new(object, "test", summary_json(diff));
	json_object_set_new(object, "changes", rows);
	return object;
}

static void write_p(GString *out, double p, bool starred)
{
	if (isfinite(p))
		g_string_append_printf(out, " %8.2g%c", p, starred ? '*' : ' ');
	else
		g_string_append_printf(out, " %8s ", "-");
}

static void write_shares(GString *out, const TallyDiff *diff, size_t max_rows)
{
	g_string_append_printf(out, "#%8s %8s %7s %8s  %8s %8s %7s %8s   function\n", "self was",
			       "is", "points", "p", "total was", "is", "points", "p");
	for (size_t i = 0; i < MIN(diff->changes->len, max_rows); i++) {
		const struct tally_change *change = tally_diff_change(diff, i);

		for (int measure = 0; measure < TALLY_MEASURES; measure++) {
			const struct tally_share_change *share = &change->of[measure];

			g_string_append_printf(out, "%s %7.2f%% %7.2f%% %+7.2f", measure ? " " : "",
					       100 * share->shares[SIDE_BASE],
					       100 * share->shares[SIDE_MAIN],
					       100 * tally_share_change_size(share));
			write_p(out, share->p, tally_is_significant(share->p));
		}
		g_string_append_printf(out, "  %s\n", change->name);
	}
}

static void write_cost_row(GString *out, const struct tally_change *change)
{
	const struct tally_cost_change *cost = &change->cost[change->measure];
	const char *const roles[] = { [ROLE_CAUSE] = cost->excess > 0 ? "worse" : "better",
				      [ROLE_MOVED] = "moved",
				      [ROLE_INHERITED] = "inherited",
				      [ROLE_UNCHANGED] = "-" };
	char ratio[16] = "new", within[32] = "-";
	double interval[2];

	if (!isnan(ratio_of(cost)))
		g_snprintf(ratio, sizeof(ratio), "%.2f", ratio_of(cost));
	if (tally_cost_change_interval(cost, interval))
		g_snprintf(within, sizeof(within), "%.3g-%.3g", interval[0], interval[1]);
	g_string_append_printf(out, " %9s %5s %10.4g %10.4g %7s %13s", roles[change->role],
			       measure_names[change->measure], cost->costs[SIDE_BASE],
			       cost->costs[SIDE_MAIN], ratio, within);
	write_p(out, cost->p, change->role == ROLE_CAUSE);
	g_string_append_printf(out, "  %s%s\n", change->role == ROLE_INHERITED ? "  " : "",
			       change->name);
}

static void write_inheritors(GString *out, const TallyDiff *diff, const struct tally_change *cause)
{
	size_t n_changed = count_changed(diff), n = 0;

	for (size_t i = 0; i < n_changed; i++)
		if (inherits_from(tally_diff_change(diff, i), cause) &&
		    n++ < MAX_INHERITORS_IN_TABLE)
			write_cost_row(out, tally_diff_change(diff, i));
	if (n > MAX_INHERITORS_IN_TABLE)
		g_string_append_printf(out, "# and %zu more that inherit it\n",
				       n - MAX_INHERITORS_IN_TABLE);
}

void tally_diff_write_table(GString *out, const TallyDiff *diff, size_t max_rows)
{
	if (diff->basis == BASIS_SHARE) {
		write_shares(out, diff, max_rows);
		return;
	}
	g_string_append_printf(out, "#%9s %5s %10s %10s %7s %13s %8s   function\n", "change", "of",
			       "was", "is", "ratio", "95% within", "p");
	for (size_t i = 0, n_rows = 0; i < diff->changes->len && n_rows < max_rows; i++) {
		const struct tally_change *change = tally_diff_change(diff, i);

		if (change->role == ROLE_INHERITED)
			continue;
		n_rows++;
		write_cost_row(out, change);
		if (change->role == ROLE_CAUSE)
			write_inheritors(out, diff, change);
	}
}
