#include "collector/query/merge.h"

#include "collector/query/matching.h"
#include "collector/query/pruned.h"
#include "collector/query/stack_set.h"
#include "collector/query/unnamed.h"
#include "tally/profile/costs.h"
#include "tally/profile/labels.h"

/* Working out costs and a layout takes about this much again for each byte of a profile. */
#define RENDER_FACTOR 2
#define ROWS_PER_CHECK 256 /* each may add a whole stack */

/* The names that stand for each key of a stack set's tree, outermost first. */
typedef struct Frames {
	GArray *names;
	GArray *ends; /* where each key's names end; empty if each has one */
} Frames;

static void frames_clear(Frames *frames)
{
	g_array_unref(frames->names);
	g_array_unref(frames->ends);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Frames, frames_clear)

static bool name_lines(Symbolizer *symbolizer, const StackSet *stacks, Frames *frames,
		       GError **error)
{
	size_t n_locations = stacks->locations.n_rows, n_functions;
	const struct tally_function *functions = tally_tree_functions(stacks->tree, &n_functions);
	g_autofree struct symbol_question *questions = g_new0(struct symbol_question, n_locations);
	g_autoptr(GArray) plain = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(SymbolAnswers) answers = NULL;
	bool located = tally_profile_is_located(symbolizer_profile(symbolizer));

	for (size_t i = 0; i < n_locations; i++) {
		const struct stack_set_location *location = tally_intern_row(&stacks->locations, i);
		const struct tally_function *function = &functions[location->function];
		struct tally_location given = { .line = location->line,
						.inlined = location->inlined };

		questions[i].build_id =
			tally_location_lacks_source(function, &given) ? function->build_id : "";
		questions[i].address = location->address;
	}
	answers = symbols_answer(stacks->selection->context->symbols, SYMBOL_LINES, questions,
				 n_locations, stacks->selection->query.deadline_ns, error);
	if (!answers ||
	    !symbolizer_name_functions(symbolizer, stacks->selection, stacks->tree, plain, error))
		return false;
	for (size_t i = 0; i < n_locations; i++) {
		const struct stack_set_location *location = tally_intern_row(&stacks->locations, i);
		struct tally_function function = functions[location->function];
		struct tally_line_place place = {
			&function,	     g_array_index(plain, uint32_t, location->function),
			location->line,	     location->inlined,
			questions[i].frames, questions[i].n_frames,
			location->address
		};

		function.mapping = *(struct tally_mapping *)tally_intern_row(&stacks->mappings,
									     location->mapping);
		if (located)
			function.name = symbolizer_found(symbolizer, &function) ?: function.name;
		tally_profile_name_lines(symbolizer_profile(symbolizer), &place, frames->names);
		g_array_append_val(frames->ends, frames->names->len);
		if ((located || place.n_frames || *function.source_file || location->inlined) &&
		    !selection_check(stacks->selection,
				     stack_set_bytes(stacks) +
					     tally_profile_bytes(symbolizer_profile(symbolizer)),
				     error))
			return false;
	}
	return true;
}

static bool name_functions(Symbolizer *symbolizer, const StackSet *stacks, Frames *frames,
			   GError **error)
{
	TallyProfile *profile = symbolizer_profile(symbolizer);
	size_t n_functions;
	const struct tally_function *functions = tally_tree_functions(stacks->tree, &n_functions);
	g_autoptr(GArray) plain = g_array_new(false, false, sizeof(uint32_t));

	if (!symbolizer_name_functions(symbolizer, stacks->selection, stacks->tree,
				       tally_profile_is_located(profile) ? plain : frames->names,
				       error))
		return false;
	for (size_t i = 0; i < plain->len; i++) {
		struct tally_function function = functions[i];

		function.name = symbolizer_found(symbolizer, &function) ?: function.name;
		tally_profile_locate_function(profile, &function, g_array_index(plain, uint32_t, i),
					      frames->names);
		if (i % ROWS_PER_CHECK == 0 &&
		    !selection_check(stacks->selection,
				     stack_set_bytes(stacks) + tally_profile_bytes(profile), error))
			return false;
	}
	return true;
}

/* The profile's node for a node of the tree, under the process that was last copied. */
struct mapped_node {
	uint32_t process;
	uint32_t node;
};

struct copier {
	TallyProfile *profile;
	const struct tally_tree_node *nodes;
	const Frames *frames;
	struct mapped_node *mapped;
	uint32_t *pending; /* room for the deepest path */
	uint32_t process;
};

static uint32_t add_frames(const struct copier *copier, uint32_t node, uint32_t key)
{
	const uint32_t *names = (const uint32_t *)copier->frames->names->data;
	const uint32_t *ends = (const uint32_t *)copier->frames->ends->data;

	if (!copier->frames->ends->len)
		return tally_profile_child(copier->profile, node, names[key]);
	for (uint32_t i = key ? ends[key - 1] : 0; i < ends[key]; i++)
		node = tally_profile_child(copier->profile, node, names[i]);
	return node;
}

static uint32_t map_node(const struct copier *copier, uint32_t from)
{
	size_t n_pending = 0;
	uint32_t node;

	for (; copier->mapped[from].process != copier->process; from = copier->nodes[from].parent)
		copier->pending[n_pending++] = from;
	node = copier->mapped[from].node;
	while (n_pending) {
		from = copier->pending[--n_pending];
		node = add_frames(copier, node, copier->nodes[from].function);
		copier->mapped[from] = (struct mapped_node){ copier->process, node };
	}
	return node;
}

static bool copy_process(struct copier *copier, enum tally_side side, const StackSet *stacks,
			 const struct stack_set_process *process, GError **error)
{
	uint32_t labels = tally_profile_labels(copier->profile, process->labels);

	if (!process->rows->len)
		return true;
	copier->mapped[0].process = ++copier->process;
	copier->mapped[0].node = tally_profile_stem(copier->profile, process->comm, NULL);
	for (size_t i = 0; i < process->rows->len; i++) {
		const struct store_weight *row =
			&g_array_index(process->rows, struct store_weight, i);
		size_t bytes;

		tally_profile_add_labelled(copier->profile, side, map_node(copier, row->node),
					   labels, row->samples, row->weight);
		if (i % ROWS_PER_CHECK)
			continue;
		bytes = tally_profile_bytes(copier->profile);
		if (!selection_check(stacks->selection,
				     MAX(bytes + stack_set_bytes(stacks), RENDER_FACTOR * bytes),
				     error))
			return false;
	}
	return true;
}

static bool copy_stacks(TallyProfile *profile, enum tally_side side, const StackSet *stacks,
			const Frames *frames, GError **error)
{
	size_t n_nodes;
	const struct tally_tree_node *nodes = tally_tree_nodes(stacks->tree, &n_nodes);
	g_autofree struct mapped_node *mapped = g_new0(struct mapped_node, n_nodes);
	g_autofree uint32_t *pending = g_new(uint32_t, n_nodes);
	struct copier copier = { profile, nodes, frames, mapped, pending };

	for (size_t i = 0; i < stacks->processes->len; i++)
		if (!copy_process(&copier, side, stacks, stacks->processes->pdata[i], error))
			return false;
	return true;
}

bool merge_stacks(Symbolizer *symbolizer, enum tally_side side, const Selection *selection,
		  struct store_measure measure, struct merge_options options, TallyAudit *audit,
		  GError **error)
{
	static const char *const process[] = { TALLY_PROCESS_LABEL, NULL };
	bool lines = options.detail == MERGE_LINES;
	g_auto(StackSet) stacks = stack_set_new(selection, measure);
	g_auto(Frames) frames = { g_array_new(false, false, sizeof(uint32_t)),
				  g_array_new(false, false, sizeof(uint32_t)) };

	if (tally_profile_is_located(symbolizer_profile(symbolizer)))
		stacks.by = options.by ?: lines ? NULL : process;
	if (!(lines ? stack_set_read_locations : stack_set_read_functions)(&stacks, error) ||
	    !symbolizer_fetch_symbols(symbolizer, selection, stacks.tree, error))
		return false;
	if (audit)
		unnamed_tell_audit(audit, &stacks, symbolizer);
	return (lines ? name_lines : name_functions)(symbolizer, &stacks, &frames, error) &&
	       copy_stacks(symbolizer_profile(symbolizer), side, &stacks, &frames, error);
}

/* Losses have no sample labels, so they are drawn only if the selector accepts that. */
static void add_losses(TallyProfile *profile, enum tally_side side, const Answer *answer)
{
	for (size_t i = 0; i < answer->sources->items->len; i++) {
		const struct source_info *source = answer->sources->items->pdata[i];

		for (size_t r = 0; !source->left_out && r < source_info_n_readings(source); r++) {
			const struct reading *reading = source_info_reading(source, r);

			if (reading->primary)
				tally_profile_add_losses(
					profile, side, &reading->facts,
					selection_accepts_unlabelled(answer->selection,
								     &source->identity));
		}
	}
}

bool merge_stacks_and_losses(Symbolizer *symbolizer, enum tally_side side, Answer *answer,
			     struct merge_options options, GError **error)
{
	TallyProfile *profile = symbolizer_profile(symbolizer);
	bool is_level = measure_is_level(answer->measure), pruned = false;
	struct tally_facts facts = source_list_total(answer->sources, answer->event);
	u128 n_samples;

	if (options.detail == MERGE_PRUNED && !is_level &&
	    !pruned_add_stacks(profile, answer, &pruned, error))
		return false;
	/* A level's stacks are averaged and its facts are not, so they cannot be compared. */
	if (!pruned && !merge_stacks(symbolizer, side, answer->selection, answer->measure, options,
				     is_level ? NULL : answer->auditing, error))
		return false;
	if (!answer->filtered && !is_level &&
	    tally_profile_total(profile, side, VALUE_WEIGHT) != facts.sum[SUM_KEPT_WEIGHT] &&
	    !source_list_read_facts(answer->sources, error))
		return false;
	n_samples = tally_profile_total(profile, side, VALUE_SAMPLES);
	if (answer->filtered &&
	    !matching_read_facts(answer->sources, answer->event, n_samples, error))
		return false;
	answer->has_matching = true;
	facts = matching_total(answer->sources, answer->event);
	tally_profile_add_facts(profile, side, &facts);
	if (!is_level)
		add_losses(profile, side, answer);
	return true;
}
