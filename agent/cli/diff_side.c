#include "agent/cli/diff_side.h"

#include "agent/cli/batch_file.h"
#include "tally/audit/advice.h"
#include "tally/audit/selection.h"
#include "tally/profile/batches.h"
#include "tally/profile/costs.h"
#include "tally/profile/prune.h"

#define MAX_RUNS 10000

struct run {
	/* Owned by the first TALLY_MAX_CLUSTERS runs, and shared by later ones. */
	TallyProfile *profile;
	struct tally_facts facts, selected; /* of all its samples, and of those that match */
	double counted;			    /* of the event that costs are divided by */
};

static struct run *run_at(const DiffSide *side, size_t index)
{
	return side->runs->pdata[index];
}

void diff_side_clear(DiffSide *side)
{
	for (size_t i = 0; side->runs && i < MIN(side->runs->len, TALLY_MAX_CLUSTERS); i++)
		tally_profile_free(run_at(side, i)->profile);
	g_clear_pointer(&side->runs, g_ptr_array_unref);
	g_clear_pointer(&side->event, g_free);
	g_clear_pointer(&side->unit, g_free);
	g_clear_pointer(&side->hosts, g_hash_table_unref);
	g_clear_pointer(&side->captures, g_hash_table_unref);
	g_clear_pointer(&side->events, g_hash_table_unref);
	g_clear_pointer(&side->run_of_id, g_hash_table_unref);
	g_clear_pointer(&side->audit, tally_audit_result_free);
	g_clear_pointer(&side->auditing, tally_audit_free);
}

static struct run *find_run(DiffSide *side, const Tally__Batch *message, GError **error)
{
	void *id = batch_file_run_key(message);
	struct run *run = g_hash_table_lookup(side->run_of_id, id);
	size_t index = side->runs->len;

	if (run)
		return run;
	if (index == MAX_RUNS) {
		tally_error_set(error, TALLY_ERROR_TOO_LARGE, "it has over %d runs", MAX_RUNS);
		return NULL;
	}
	run = g_new0(struct run, 1);
	run->profile = index < TALLY_MAX_CLUSTERS
			       ? tally_profile_new()
			       : run_at(side, index % TALLY_MAX_CLUSTERS)->profile;
	if (index < TALLY_MAX_CLUSTERS)
		tally_profile_set_lens(run->profile, side->options.lens);
	g_ptr_array_add(side->runs, run);
	g_hash_table_insert(side->run_of_id, id, run);
	return run;
}

static void note_events(DiffSide *side, const Tally__Batch *message)
{
	for (size_t i = 0; i < message->n_readings; i++) {
		const char *event = tally_str(message->readings[i]->event);

		if (!(message->readings[i]->flags & TALLY_FLAG(SAMPLED)))
			continue;
		g_hash_table_add(side->events, g_strdup(event));
		side->event = side->event ?: g_strdup(event);
	}
}

static bool check_reading(DiffSide *side, const Tally__Reading *reading, GError **error)
{
	const char *unit = tally_str(reading->weight_unit);

	if (reading->aggregation == TALLY_AGGREGATION(LEVEL))
		return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
				  "%s is a level, which only a collector compares\n  import both "
				  "files, and ask /v1/diff",
				  side->event);
	side->unit = side->unit ?: g_strdup(unit);
	return g_str_equal(side->unit, unit) ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "it has %s both in %s and in %s, which cannot be added", side->event,
			  side->unit, unit);
}

static double estimate_of(const Tally__Batch *message, size_t reading)
{
	struct tally_facts facts;

	tally_facts_of(&facts, message, reading, 0);
	return (double)facts.sum[SUM_ESTIMATE];
}

static void add_window(DiffSide *side, struct run *run, const TallySelection *selection,
		       size_t reading)
{
	const Tally__Batch *message = selection->batch->message;
	int counter = tally_batch_find_reading(message, side->options.per);
	struct tally_facts facts;

	tally_profile_add_selection(run->profile, selection, side->event, NULL);
	tally_audit_add_selection(side->auditing, selection);
	tally_facts_of(&facts, message, reading, 0);
	tally_facts_add(&run->facts, &facts);
	tally_selection_facts(selection, reading, &facts);
	tally_facts_add(&run->selected, &facts);
	if (counter >= 0)
		run->counted += estimate_of(message, counter);
	g_hash_table_add(side->hosts, g_strdup(tally_str(message->host)));
	g_hash_table_add(side->captures, g_strdup(tally_str(message->capture)));
	side->is_export |= message->exported;
	side->has_duration |= message->duration_ns > 0;
	side->from_ns =
		side->to_ns ? MIN(side->from_ns, message->start_unix_ns) : message->start_unix_ns;
	side->to_ns = MAX(side->to_ns, message->start_unix_ns + (int64_t)message->duration_ns);
}

static bool take_batch(void *context, const TallyBatch *batch, GError **error)
{
	DiffSide *side = context;

	note_events(side, batch->message);

	g_autofree TallySelection *selection = tally_selection_new(batch, side->options.match);
	int reading = side->event ? tally_batch_find_reading(batch->message, side->event) : -1;

	if (!selection || reading < 0)
		return true;

	struct run *run = find_run(side, batch->message, error);

	if (!run || !check_reading(side, batch->message->readings[reading], error))
		return false;
	add_window(side, run, selection, reading);
	return true;
}

static bool fail_without_samples(const DiffSide *side, GError **error)
{
	g_autofree char **events = (char **)g_hash_table_get_keys_as_array(side->events, NULL);
	g_autofree char *all = g_strjoinv(", ", events);

	if (!*events)
		return tally_fail(error, TALLY_ERROR_FAILED,
				  "%s has no sampled event\n  make it with tally-agent record",
				  side->path);
	if (!g_hash_table_contains(side->events, side->event))
		return tally_fail(error, TALLY_ERROR_INVALID, "%s has no event '%s'\n  it has %s",
				  side->path, side->event, all);
	return tally_fail(error, TALLY_ERROR_FAILED, "%s has no samples of %s%s", side->path,
			  side->event,
			  side->options.match ? " with the labels of --match"
					      : "\n  record for longer, or more often with -F");
}

static bool finish(DiffSide *side, GError **error)
{
	u128 samples = 0, weight = 0;

	for (size_t i = 0; i < MIN(side->runs->len, TALLY_MAX_CLUSTERS); i++) {
		TallyProfile *profile = run_at(side, i)->profile;

		samples += tally_profile_kept(profile, SIDE_MAIN, VALUE_SAMPLES);
		side->whole += tally_profile_total(profile, SIDE_MAIN, side->options.value);
		tally_profile_show_frames(profile, side->options.frames);
		tally_profile_apply_lens(profile);
		side->n_shown += tally_profile_kept(profile, SIDE_MAIN, VALUE_SAMPLES);
		weight += tally_profile_kept(profile, SIDE_MAIN, VALUE_WEIGHT);
	}
	if (!samples)
		return fail_without_samples(side, error);
	tally_audit_set_profiled(side->auditing, side->event);
	tally_audit_set_shown(side->auditing, side->n_shown, weight);
	side->audit = tally_audit_evaluate_recording(side->auditing);
	return true;
}

static GHashTable *new_name_set(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

bool diff_side_read(DiffSide *side, const char *path, const struct diff_side_options *options,
		    GError **error)
{
	const struct batch_file_options reading = { take_batch, side, options->event };
	g_autoptr(GError) damage = NULL;

	*side = (DiffSide){
		.path = path,
		.event = g_strdup(options->event),
		.hosts = new_name_set(),
		.captures = new_name_set(),
		.options = *options,
		.runs = g_ptr_array_new_with_free_func(g_free),
		.run_of_id = g_hash_table_new(NULL, NULL),
		.events = new_name_set(),
		.auditing = tally_audit_new(),
	};
	if (!batch_file_read(path, &reading, &damage, error))
		return false;
	/* A part of a run would pass for a cheap one. */
	if (damage)
		return tally_fail(error, TALLY_ERROR_FAILED, "cannot compare %s: %s", path,
				  damage->message);
	if (side->is_export && g_hash_table_size(side->captures) > 1)
		return batch_file_refuse_captures(path, error);
	return finish(side, error);
}

void diff_side_merge(const DiffSide *side, enum tally_side as, TallyProfile *profile,
		     struct tally_diff_input *input)
{
	for (size_t i = 0; i < side->runs->len; i++) {
		if (i < TALLY_MAX_CLUSTERS)
			tally_profile_merge(profile, as, run_at(side, i)->profile);
		tally_profile_add_facts(profile, as, &run_at(side, i)->selected);
		tally_profile_add_losses(profile, as, &run_at(side, i)->facts, false);
		tally_diff_input_add_facts(input, as, &run_at(side, i)->facts, side->options.value);
	}
	input->n_hosts[as] = g_hash_table_size(side->hosts);
}

static double exposure_of(const struct run *run, const char *per)
{
	if (g_str_equal(per, TALLY_PER_RUN))
		return 1;
	return g_str_equal(per, TALLY_PER_HOST_SECOND)
		       ? (double)run->facts.sum[SUM_COVERED_NS] / NS_PER_S
		       : run->counted;
}

/* The costs of one run's functions, by their slots in the diff. The caller frees it. */
static struct tally_cost *costs_by_slot(const TallyProfile *run, const TallyDiff *diff,
					const TallyProfile *profile)
{
	g_autofree struct tally_cost *own = tally_profile_costs(run, SIDE_MAIN, diff->value);
	struct tally_cost *costs = g_new0(struct tally_cost, diff->n_slots + 1);
	size_t n_names;
	const struct tally_name *names = tally_profile_names(run, &n_names);

	for (size_t i = 1; i < n_names; i++) {
		uint32_t name = names[i].kind == KIND_PROCESS
					? TALLY_NO_NAME
					: tally_profile_find(profile, names[i].text);

		/* Under a lens, a name may also have variants, which have no cost. */
		if (own[i].total && name < diff->n_names &&
		    diff->slot_of_name[name] != TALLY_NO_SLOT)
			costs[diff->slot_of_name[name]] = own[i];
	}
	return costs;
}

bool diff_side_split(const DiffSide *side, enum tally_side as, const TallyDiff *diff,
		     const TallyProfile *profile, TallyClusters *clusters, GError **error)
{
	clusters->counts[as] = side->runs->len;
	for (size_t i = 0; i < side->runs->len; i++) {
		const struct run *run = run_at(side, i);
		double exposure = exposure_of(run, side->options.per);

		if (!exposure)
			return tally_fail(
				error, TALLY_ERROR_INVALID,
				"--per %s: run %zu of %s has none of that to divide by\n"
				"  use run, host-second or an event that both files count",
				side->options.per, i + 1, side->path);
		clusters->exposures[as][i % TALLY_MAX_CLUSTERS] += exposure;
		if (i >= TALLY_MAX_CLUSTERS)
			continue;

		g_autofree struct tally_cost *costs = costs_by_slot(run->profile, diff, profile);

		tally_clusters_add(clusters, as, i, costs, diff->n_slots);
		clusters->totals[as][i] = tally_profile_total(run->profile, SIDE_MAIN, diff->value);
	}
	return true;
}
