#include "collector/api/pyroscope/stacks.h"

#include "collector/api/pyroscope/profile_type.h"
#include "collector/api/v1/reply.h"
#include "tally/profile/call_site.h"
#include "tally/profile/dot.h"

#define DEFAULT_NODES 8192
#define MAX_NODES 1000000
#define DEFAULT_DOT_NODES 100
#define MAX_DOT_NODES 2000
#define MAX_UNPACKED_FACTOR 10 /* about how much larger a pprof is as messages */

void stacks_clear(Stacks *stacks)
{
	g_clear_pointer(&stacks->narrowed, tally_profile_free);
	profile_clear(&stacks->profile);
	for (int side = 0; side < TALLY_SIDES; side++)
		target_parts_clear(&stacks->sides[side]);
	g_clear_pointer(&stacks->root_name, g_free);
}

static bool run_query(Stacks *stacks, const Call *call, const struct profile_options *options,
		      GError **error)
{
	g_autofree char *left_out = target_describe_left_out(&stacks->sides[SIDE_MAIN])
					    ?: target_describe_left_out(&stacks->sides[SIDE_BASE]);

	if (!profile_query(&stacks->profile, stacks->sides[SIDE_MAIN].items[0].selection,
			   stacks->sides[SIDE_BASE].items[0].selection, options, error))
		return false;
	stacks->shown = stacks->profile.stacks;
	if (left_out)
		stacks->root_name = g_strdup_printf("total (%s)", left_out);
	return call_check(call, 0, error);
}

static void narrow(Stacks *stacks, const Querier__StackTraceSelector *selector)
{
	g_autofree const char **names = g_new(const char *, selector->n_call_site);

	for (size_t i = 0; i < selector->n_call_site; i++)
		names[i] = selector->call_site[i]->name;
	stacks->shown = stacks->narrowed =
		tally_profile_at_call_site(stacks->shown, names, selector->n_call_site);
}

bool stacks_query(Stacks *stacks, const Call *call, struct target target,
		  const Querier__StackTraceSelector *selector, struct profile_options options,
		  GError **error)
{
	bool narrows = selector && selector->n_call_site && !selector->go_pgo;

	if (selector && (selector->frame_filter || selector->base.n_unknown_fields))
		return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
				  "Tally filters stacks here only by their call site\n"
				  "  leave out the filter, or use focus and ignore in /v1/profile");
	stacks->type_id = target.type_id;
	stacks->go_pgo = selector ? selector->go_pgo : NULL;
	options.may_prune = options.may_prune && !narrows;
	if (!target_select(&stacks->sides[SIDE_MAIN], call, target, error) ||
	    !run_query(stacks, call, &options, error))
		return false;
	if (narrows)
		narrow(stacks, selector);
	return true;
}

bool stacks_query_diff(Stacks *stacks, const Call *call, struct target left, struct target right,
		       GError **error)
{
	if (!profile_type_equal(left.type_id, right.type_id))
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"the two sides have different profile types\n  give both the same");
	stacks->type_id = right.type_id;
	return target_select(&stacks->sides[SIDE_BASE], call, left, error) &&
	       target_select(&stacks->sides[SIDE_MAIN], call, right, error) &&
	       run_query(stacks, call, &(struct profile_options){ .diff.skip = true }, error);
}

static size_t node_limit(int64_t max_nodes, size_t otherwise)
{
	return max_nodes ? MIN((uint64_t)max_nodes, MAX_NODES) : otherwise;
}

bool stacks_flamebearer(TallyFlamebearer *graph, const Stacks *stacks, int64_t max_nodes,
			GError **error)
{
	if (!tally_flamebearer_init(graph, stacks->shown, node_limit(max_nodes, DEFAULT_NODES),
				    error))
		return false;
	if (stacks->root_name) {
		g_free(graph->names->pdata[0]);
		graph->names->pdata[0] = g_strdup(stacks->root_name);
	}
	return true;
}

static struct tally_render render_of(const Stacks *stacks)
{
	const Answer *answer = stacks_answer(stacks);

	return (struct tally_render){
		.event = answer->event,
		.unit = answer->measure.unit,
		.aggregation = answer->measure.aggregation,
		.audit = answer->audit,
		.note = stacks->root_name,
		.from_ns = answer->selection->query.from_ns,
		.to_ns = answer->selection->query.to_ns,
		.max_bytes = reply_max_bytes(answer),
		.deadline_ns = answer->selection->query.deadline_ns,
	};
}

char *stacks_dot(const Stacks *stacks, int64_t max_nodes)
{
	struct tally_render render = render_of(stacks);

	render.max_nodes = MIN(node_limit(max_nodes, DEFAULT_DOT_NODES), MAX_DOT_NODES);
	return tally_profile_dot(stacks->shown, &render);
}

const struct profile_options pprof_options = { .located = true,
					       .prefers_lines = true,
					       .by = (const char *const[]){ NULL } };

/* Drilldown reads the first column, which would be the count of samples. */
static void keep_weights(Querier__Profile *profile)
{
	profile->sample_type += profile->n_sample_type - 1;
	profile->n_sample_type = 1;
	for (size_t i = 0; i < profile->n_sample; i++) {
		profile->sample[i]->value += profile->sample[i]->n_value - 1;
		profile->sample[i]->n_value = 1;
	}
}

Querier__Profile *stacks_pprof(const Stacks *stacks, const Call *call, int64_t max_nodes,
			       GError **error)
{
	g_auto(GStrv) type = g_strsplit(stacks->type_id, ":", TYPE_PARTS);
	struct tally_render render = render_of(stacks);
	g_autoptr(GString) note = g_string_new(NULL);
	g_autoptr(GBytes) packed = NULL;
	Querier__Profile *profile;

	profile_describe(&stacks->profile, &render, note);
	if (stacks->root_name)
		g_string_append_printf(note, "%s\n", stacks->root_name);
	render.note = note->str;
	render.event = call_text(call, type[TYPE_SAMPLE]);
	render.uncompressed = true;
	render.max_bytes /= MAX_UNPACKED_FACTOR;
	if (stacks->go_pgo)
		render.max_locations = stacks->go_pgo->keep_locations;
	else if (max_nodes > 0)
		render.max_nodes = max_nodes;
	packed = tally_profile_render(stacks->shown, tally_format_find("pprof", NULL), &render);
	if (!call_check(call, packed ? 0 : SIZE_MAX, error) ||
	    !(profile = tally_message_unpack(&querier__profile__descriptor, packed, call->out,
					     error)))
		return NULL;
	keep_weights(profile);
	return profile;
}
