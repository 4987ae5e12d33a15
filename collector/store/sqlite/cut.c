/*
 * A parent has a lower number than its children, so one pass backwards weighs every branch, and
 * one forwards lays the nodes out depth first. A walk in that order then knows, for each frame,
 * whether its function is already further out on the stack, and so counts recursion once.
 */
#include "collector/store/sqlite/cut.h"

#include "collector/store/sqlite/pages.h"

/* Masses are compared by a float's exponent and the first bits of its fraction. */
#define GRADE_SHIFT 19
#define GRADES (1U << (31 - GRADE_SHIFT))
#define LOOK_AHEAD 32

struct branch {
	float mass;    /* its share of the samples plus its share of the weight, roughly */
	uint32_t size; /* in nodes that have any */
	/* While laying out, the next free place. Then its first spill, plus one. */
	uint32_t connection;
};

struct sums {
	u128 count, weight;
};

/* A frame of the stack that the walk is at. */
struct frame {
	uint32_t end;	 /* the place after its last descendant */
	uint32_t target; /* in the tree: itself, or the [other] that it fell into */
	uint32_t other;	 /* its own [other], or 0 if it has none yet */
	uint32_t function;
	bool kept, owes_total;
	struct sums before;
};

struct cutter {
	const Accumulator *accumulator;
	Projection *projection;
	const struct tally_tree_node *nodes;
	struct branch *branches;
	uint32_t *order, *next_spills;
	uint32_t least_grade; /* that is kept */

	struct frame *stack; /* the innermost is `depth` */
	size_t depth, room;
	struct sums walked;
	uint32_t *names;	 /* by function: its namesake in the tree plus one, or 0 */
	uint32_t *open_until;	 /* by name: the end of its outermost frame on the stack */
	struct store_cut *costs; /* by function */
	Accumulator *result;
};

static uint32_t grade_of(const struct branch *branch)
{
	uint32_t bits;

	memcpy(&bits, &branch->mass, sizeof(bits));
	return bits >> GRADE_SHIFT;
}

static void weigh(struct cutter *cutter, size_t max_nodes)
{
	g_autofree size_t *graded = g_new0(size_t, GRADES);
	const Accumulator *accumulator = cutter->accumulator;
	const struct amount *spills = (const void *)accumulator->spills.rows;
	struct branch *branches = cutter->branches;
	uint32_t n_nodes = cutter->projection->extent.nodes;
	double count = 1, weight = 1;
	float usual;

	/* Any few rows tell the usual weight of a sample well enough. */
	for (size_t i = 0; i < accumulator_size(accumulator);
	     i += 1 + accumulator_size(accumulator) / 1000) {
		count += (double)accumulator_amount(accumulator, i).count;
		weight += (double)accumulator_amount(accumulator, i).weight;
	}
	usual = weight / count;
	for (size_t i = 0; i < accumulator->spills.n_rows; i++)
		branches[spills[i].node].mass +=
			1 + (float)spills[i].count + (float)spills[i].weight / usual;
	for (uint32_t node = n_nodes - 1; node > 0; node--) {
		struct amount own = accumulator_slot(accumulator, node);
		struct branch *branch = &branches[node], *parent;

		if (node > LOOK_AHEAD)
			__builtin_prefetch(&branches[cutter->nodes[node - LOOK_AHEAD].parent], 1);
		if (!own.tag && branch->mass == 0)
			continue;
		branch->mass +=
			!!own.tag + (float)(uint64_t)own.count + (uint64_t)own.weight / usual;
		branch->size++;
		graded[grade_of(branch)]++;
		parent = &branches[cutter->nodes[node].parent];
		parent->mass += branch->mass;
		parent->size += branch->size;
	}
	branches[0].size++;
	for (cutter->least_grade = GRADES;
	     cutter->least_grade && graded[cutter->least_grade - 1] <= max_nodes;)
		max_nodes -= graded[--cutter->least_grade];
}

static void lay_out(struct cutter *cutter)
{
	const struct tally_intern *spills = &cutter->accumulator->spills;
	uint32_t n_nodes = cutter->projection->extent.nodes;
	struct branch *branches = cutter->branches;

	cutter->order = pages_new0(branches[0].size + LOOK_AHEAD, sizeof(uint32_t));
	branches[0].connection = 1;
	for (uint32_t node = 1; node < n_nodes; node++) {
		uint32_t *place;

		if (node + LOOK_AHEAD < n_nodes)
			__builtin_prefetch(&branches[cutter->nodes[node + LOOK_AHEAD].parent], 1);
		if (!branches[node].size)
			continue;
		place = &branches[cutter->nodes[node].parent].connection;
		cutter->order[*place] = node;
		branches[node].connection = *place + 1;
		*place += branches[node].size;
	}
	for (uint32_t node = 0; node < n_nodes; node++)
		if (branches[node].size)
			branches[node].connection = 0;
	cutter->next_spills = g_new(uint32_t, spills->n_rows);
	for (uint32_t i = 0; i < spills->n_rows; i++) {
		uint32_t node = ((const struct amount *)tally_intern_row(spills, i))->node;

		cutter->next_spills[i] = branches[node].connection;
		branches[node].connection = i + 1;
	}
}

static inline void leave_frames(struct cutter *cutter, uint32_t place)
{
	for (; cutter->depth && cutter->stack[cutter->depth].end <= place; cutter->depth--) {
		const struct frame *frame = &cutter->stack[cutter->depth];
		struct store_cut *cost = &cutter->costs[frame->function];

		if (frame->owes_total) {
			cost->total_samples += cutter->walked.count - frame->before.count;
			cost->total_weight += cutter->walked.weight - frame->before.weight;
		}
	}
}

static uint32_t other_under(struct cutter *cutter, struct frame *frame)
{
	static const struct tally_function other = { TALLY_FILE(NONE), "", "", 0, "[other]" };
	TallyTree *tree = cutter->projection->tree;

	if (!frame->other)
		frame->other = tally_tree_add_node(tree, frame->target,
						   tally_tree_add_function(tree, &other));
	return frame->other;
}

static inline uint32_t name_of(struct cutter *cutter, uint32_t function)
{
	Projection *projection = cutter->projection;

	if (G_UNLIKELY(!cutter->names[function]))
		cutter->names[function] =
			1 + tally_tree_namesake(projection->tree,
						projection_function(projection, function));
	return cutter->names[function] - 1;
}

static inline void enter_frame(struct cutter *cutter, uint32_t node, uint32_t place)
{
	const struct branch *branch = &cutter->branches[node];
	struct frame *frame, *caller;
	uint32_t *open_until;

	if (++cutter->depth == cutter->room) {
		cutter->room *= 2;
		cutter->stack = g_renew(struct frame, cutter->stack, cutter->room);
	}
	frame = &cutter->stack[cutter->depth];
	caller = frame - 1;
	frame->end = place + branch->size;
	frame->other = 0;
	frame->function = cutter->nodes[node].function;
	frame->kept = grade_of(branch) >= cutter->least_grade;
	frame->owes_total = false;
	frame->before = cutter->walked;
	open_until = &cutter->open_until[name_of(cutter, frame->function)];
	if (place >= *open_until) {
		*open_until = frame->end;
		frame->owes_total = !frame->kept;
	}
	if (frame->kept)
		frame->target = projection_node(cutter->projection, node);
	else
		frame->target = caller->kept ? other_under(cutter, caller) : caller->target;
}

static inline void take(struct cutter *cutter, struct amount amount)
{
	const struct frame *frame = &cutter->stack[cutter->depth];

	cutter->walked.count += amount.count;
	cutter->walked.weight += amount.weight;
	if (!frame->kept) {
		cutter->costs[frame->function].self_samples += amount.count;
		cutter->costs[frame->function].self_weight += amount.weight;
	}
	amount.node = frame->target;
	accumulator_extend(cutter->result, amount.node + 1);
	accumulator_add(cutter->result, &amount);
}

static void walk(struct cutter *cutter)
{
	const Accumulator *accumulator = cutter->accumulator;
	uint32_t n_places = cutter->branches[0].size;

	cutter->stack[0] = (struct frame){ .end = n_places, .kept = true };
	for (uint32_t place = 0; place < n_places; place++) {
		uint32_t node = cutter->order[place], soon = cutter->order[place + LOOK_AHEAD];

		__builtin_prefetch(&cutter->branches[soon]);
		__builtin_prefetch(&cutter->nodes[soon]);
		__builtin_prefetch(&accumulator->slots[soon]);
		leave_frames(cutter, place);
		if (node)
			enter_frame(cutter, node, place);
		if (accumulator->slots[node].tagged_count)
			take(cutter, accumulator_slot(accumulator, node));
		for (uint32_t at = cutter->branches[node].connection; at;
		     at = cutter->next_spills[at - 1])
			take(cutter,
			     accumulator_amount(accumulator, accumulator->n_filled + at - 1));
	}
	leave_frames(cutter, n_places);
}

Accumulator *cut_accumulator(const Accumulator *accumulator, Projection *projection,
			     size_t max_nodes, GArray *cuts)
{
	struct extent extent = projection->extent;
	g_autofree struct branch *branches = pages_new0(extent.nodes, sizeof(*branches));
	g_autofree uint32_t *names = g_new0(uint32_t, extent.functions);
	g_autofree struct store_cut *costs = g_new0(struct store_cut, extent.functions);
	struct cutter cutter = { .accumulator = accumulator,
				 .projection = projection,
				 .nodes = projection->dictionary->nodes,
				 .branches = branches,
				 .room = 64,
				 .names = names,
				 .costs = costs,
				 .result = accumulator_new() };
	size_t in_tree;

	tally_tree_functions(projection->tree, &in_tree);
	cutter.open_until = g_new0(uint32_t, in_tree + extent.functions + 1);
	cutter.stack = g_new(struct frame, cutter.room);
	weigh(&cutter, max_nodes);
	lay_out(&cutter);
	walk(&cutter);
	for (uint32_t i = 0; i < extent.functions; i++) {
		struct store_cut *cost = &costs[i];

		if (cost->self_samples | cost->self_weight | cost->total_samples |
		    cost->total_weight) {
			cost->function = projection_function(projection, i);
			g_array_append_vals(cuts, cost, 1);
		}
	}
	g_free(cutter.open_until);
	g_free(cutter.stack);
	g_free(cutter.order);
	g_free(cutter.next_spills);
	return cutter.result;
}
