#include "collector/query/merge.h"

#include "collector/query/heap.h"
#include "tally/profile/costs.h"

/* Working out costs and a layout takes about this much again for each byte of a profile. */
#define RENDER_FACTOR 2
#define ROWS_PER_CHECK 4096

/* The names that stand for each key of a heap's tree, outermost first. */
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

static uint32_t line_name(TallyProfile *profile, const struct tally_function *function,
			  const struct symbol_frame *frame, bool inlined)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct tally_function named = *function;

	if (*frame->name && (inlined || !*named.name))
		named.name = frame->name;
	tally_function_display(text, &named);
	if (*frame->file)
		g_string_append_printf(text, " %s", frame->file);
	if (*frame->file && frame->line)
		g_string_append_printf(text, ":%u", frame->line);
	if (inlined)
		g_string_append(text, " [inlined]");
	return tally_profile_name(profile, text->str, KIND_USER);
}

static bool name_lines(Namer *namer, const Heap *heap, Frames *frames, GError **error)
{
	size_t n_locations = heap->locations.n_rows, n_functions;
	const struct tally_function *functions = tally_tree_functions(heap->tree, &n_functions);
	g_autofree struct symbol_question *questions = g_new0(struct symbol_question, n_locations);
	g_autoptr(GArray) plain = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(SymbolAnswers) answers = NULL;

	for (size_t i = 0; i < n_locations; i++) {
		const struct heap_location *location = tally_intern_row(&heap->locations, i);
		const struct tally_function *function = &functions[location->function];

		questions[i].build_id = namer_can_ask(function) ? function->build_id : "";
		questions[i].address = location->address;
	}
	answers = symbols_answer(heap->selection->archive->symbols, SYMBOL_LINES, questions,
				 n_locations, heap->selection->query.deadline_ns, error);
	namer_extend(namer, heap->tree, plain);
	for (size_t i = 0; answers && i < n_locations; i++) {
		const struct heap_location *location = tally_intern_row(&heap->locations, i);
		size_t n_frames = questions[i].n_frames;

		if (!n_frames)
			g_array_append_val(frames->names,
					   g_array_index(plain, uint32_t, location->function));
		for (size_t f = n_frames; f-- > 0;) {
			uint32_t name =
				line_name(namer_profile(namer), &functions[location->function],
					  &questions[i].frames[f], f + 1 < n_frames);

			g_array_append_val(frames->names, name);
		}
		g_array_append_val(frames->ends, frames->names->len);
	}
	return answers;
}

/* Where a node of the tree went in the profile, under the process that was last poured. */
struct image {
	uint32_t process;
	uint32_t node;
};

struct pour {
	TallyProfile *profile;
	const struct tally_tree_node *nodes;
	const Frames *frames;
	struct image *images;
	uint32_t *pending; /* room for the deepest path */
	uint32_t process;
};

static uint32_t add_frames(const struct pour *pour, uint32_t node, uint32_t key)
{
	const uint32_t *names = (const uint32_t *)pour->frames->names->data;
	const uint32_t *ends = (const uint32_t *)pour->frames->ends->data;

	if (!pour->frames->ends->len)
		return tally_profile_child(pour->profile, node, names[key]);
	for (uint32_t i = key ? ends[key - 1] : 0; i < ends[key]; i++)
		node = tally_profile_child(pour->profile, node, names[i]);
	return node;
}

static uint32_t image_of(const struct pour *pour, uint32_t from)
{
	size_t n_pending = 0;
	uint32_t node;

	for (; pour->images[from].process != pour->process; from = pour->nodes[from].parent)
		pour->pending[n_pending++] = from;
	node = pour->images[from].node;
	while (n_pending) {
		from = pour->pending[--n_pending];
		node = add_frames(pour, node, pour->nodes[from].function);
		pour->images[from] = (struct image){ pour->process, node };
	}
	return node;
}

static bool pour_process(struct pour *pour, enum tally_side side, const Heap *heap,
			 const struct heap_process *process, GError **error)
{
	if (!process->rows->len)
		return true;
	pour->images[0].process = ++pour->process;
	pour->images[0].node = tally_profile_stem(pour->profile, process->comm, NULL);
	for (size_t i = 0; i < process->rows->len; i++) {
		const struct store_weight *row =
			&g_array_index(process->rows, struct store_weight, i);
		size_t bytes;

		tally_profile_add(pour->profile, side, image_of(pour, row->node), row->samples,
				  row->weight);
		if (i % ROWS_PER_CHECK)
			continue;
		bytes = tally_profile_bytes(pour->profile);
		if (!selection_check(heap->selection,
				     MAX(bytes + heap_bytes(heap), RENDER_FACTOR * bytes), error))
			return false;
	}
	return true;
}

static bool pour_heap(TallyProfile *profile, enum tally_side side, const Heap *heap,
		      const Frames *frames, GError **error)
{
	size_t n_nodes;
	const struct tally_tree_node *nodes = tally_tree_nodes(heap->tree, &n_nodes);
	g_autofree struct image *images = g_new0(struct image, n_nodes);
	g_autofree uint32_t *pending = g_new(uint32_t, n_nodes);
	struct pour pour = { profile, nodes, frames, images, pending };

	for (size_t i = 0; i < heap->processes->len; i++)
		if (!pour_process(&pour, side, heap, heap->processes->pdata[i], error))
			return false;
	for (size_t i = 0; i < heap->cuts->len; i++) {
		const struct store_cut *cut = &g_array_index(heap->cuts, struct store_cut, i);
		uint32_t name = g_array_index(frames->names, uint32_t, cut->function);

		tally_profile_add_cut(profile, side, VALUE_SAMPLES, name,
				      (struct tally_cost){ cut->self_samples, cut->total_samples });
		tally_profile_add_cut(profile, side, VALUE_WEIGHT, name,
				      (struct tally_cost){ cut->self_weight, cut->total_weight });
	}
	return true;
}

bool merge_stacks(Namer *namer, enum tally_side side, const Selection *selection, bool lines,
		  GError **error)
{
	g_auto(Heap) heap = heap_new(selection);
	g_auto(Frames) frames = { g_array_new(false, false, sizeof(uint32_t)),
				  g_array_new(false, false, sizeof(uint32_t)) };

	if (!(lines ? heap_read_locations : heap_read_functions)(&heap, error) ||
	    !namer_learn(namer, selection, heap.tree, error))
		return false;
	if (!lines)
		namer_extend(namer, heap.tree, frames.names);
	else if (!name_lines(namer, &heap, &frames, error))
		return false;
	return pour_heap(namer_profile(namer), side, &heap, &frames, error);
}

bool merge_survey(Namer *namer, enum tally_side side, Survey *survey, bool lines, GError **error)
{
	const Selection *selection = survey->selection;
	struct tally_facts facts = survey_total(survey, selection->query.event);
	TallyProfile *profile = namer_profile(namer);

	if (!merge_stacks(namer, side, selection, lines, error))
		return false;
	if (!tally_selector_filters_samples(selection->match) &&
	    tally_profile_total(profile, side, VALUE_WEIGHT) != facts.sum[SUM_KEPT_WEIGHT]) {
		if (!survey_read_facts(survey, error))
			return false;
		facts = survey_total(survey, selection->query.event);
	}
	tally_profile_add_facts(profile, side, &facts, selection_has_lost(selection));
	return true;
}

bool merge_whole(const TallyProfile *profile, enum tally_side side, const Selection *selection,
		 enum tally_value value, u128 *whole, GError **error)
{
	*whole = tally_profile_total(profile, side, value);
	return !selection->match ||
	       selection_whole(selection, value == VALUE_SAMPLES, whole, error);
}
