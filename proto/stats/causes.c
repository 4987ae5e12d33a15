/*
 * Tells the functions that explain a change from those that inherit it.
 *
 * A change shows in every caller of its cause, and often in its callees. The cause is where it is
 * most concentrated: the function whose stacks have the greatest excess for their size. Its stacks
 * are then set aside. Whatever has no excess left has inherited it, and among the rest the search
 * goes on.
 */
#include <math.h>

#include "proto/stats/test.h"
#include "tally/profile/prune.h"

/* Each takes a pass over the stacks. Past it, the significant functions that are left stand alone.
 */
#define MAX_CAUSES 64
/* A deeper function is preferred if its score is at least this share of the best. */
#define NEARLY 0.85
/* To be a cause too, a function must keep this share of its excess, and this many deviations. */
#define LEAST_LEFT 0.25
#define LEAST_LEFT_DEVIATIONS 3
/* A cause with less than this share of the best score may only reflect a wrong common ratio. */
#define STRONG 0.2

/* A function's self or total, over the stacks that no cause has taken. */
struct remainder {
	double costs[2];
	double depth; /* weighted by the costs */
};

struct suspect {
	struct remainder left[TALLY_MEASURES];
	double most_taken; /* of its excess, by any one cause */
	uint32_t last_stack;
};

struct stack {
	uint32_t node;
	float costs[2];
};

typedef struct {
	const TallyDiff *diff;
	const struct tally_tree_node *nodes;
	size_t n_nodes;
	GArray *stacks;		  /* those that no cause has taken */
	struct suspect *suspects; /* for each slot */
	bool *holds;		  /* for each node: whether its stack has the cause in hand */
} Search;

static void search_clear(Search *search)
{
	g_array_unref(search->stacks);
	g_free(search->suspects);
	g_free(search->holds);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Search, search_clear)

static double score(double value, double expected)
{
	return value + expected > 0 ? (value - expected) * (value - expected) / (value + expected)
				    : 0;
}

static double score_of(const struct tally_cost_change *cost)
{
	return score(cost->costs[0], cost->costs[0] - cost->excess);
}

static double excess_of(const struct remainder *left)
{
	return left->costs[0] - left->costs[1];
}

static void add_to(struct remainder *left, const struct stack *stack, double sign, size_t depth)
{
	for (int side = 0; side < 2; side++) {
		left->costs[side] += sign * stack->costs[side];
		left->depth += sign * stack->costs[side] * (double)depth;
	}
}

/* Adds a stack to each of its functions, or with a `sign` of -1 takes it away. */
static void count_stack(const Search *search, const struct stack *stack, double sign)
{
	const struct tally_tree_node *nodes = search->nodes;
	uint32_t mark = 2 * stack->node + (sign < 0);
	size_t depth = 0;

	for (uint32_t at = stack->node; at; at = nodes[at].parent)
		depth++;
	for (uint32_t at = stack->node; at; at = nodes[at].parent, depth--) {
		uint32_t slot = slot_of(search->diff, nodes[at].function);

		if (slot == TALLY_NO_SLOT || search->suspects[slot].last_stack == mark)
			continue;
		search->suspects[slot].last_stack = mark;
		add_to(&search->suspects[slot].left[MEASURE_TOTAL], stack, sign, depth);
		/* A function's own code lies deeper than its frame. */
		if (at == stack->node)
			add_to(&search->suspects[slot].left[MEASURE_SELF], stack, sign, depth + 1);
	}
}

static void search_begin(Search *search, const struct test *test)
{
	search->diff = test->diff;
	search->nodes = tally_profile_nodes(test->profile, &search->n_nodes);
	search->stacks = g_array_new(false, false, sizeof(struct stack));
	search->suspects = g_new0(struct suspect, test->diff->n_slots + 1);
	search->holds = g_new0(bool, search->n_nodes);
	for (uint32_t node = 1; node < search->n_nodes; node++) {
		double costs[2];

		costs_of_stack(test, node, costs);

		struct stack stack = { node, { (float)costs[0], (float)costs[1] } };

		if (!stack.costs[0] && !stack.costs[1])
			continue;
		g_array_append_val(search->stacks, stack);
		count_stack(search, &stack, 1);
	}
}

/* Its score on the stacks that are left, or 0 if it can no longer be a cause. */
static double claim_of(const Search *search, size_t slot, enum tally_measure measure)
{
	const struct tally_change *change = tally_diff_change(search->diff, slot);
	const struct tally_cost_change *cost = &change->cost[measure];
	const struct remainder *left = &search->suspects[slot].left[measure];
	double kept = excess_of(left) / cost->excess;

	if (change->role != ROLE_UNCHANGED || !tally_is_significant(cost->p) || kept < LEAST_LEFT)
		return 0;
	if (kept < NEARLY &&
	    fabs(excess_of(left)) < LEAST_LEFT_DEVIATIONS * sqrt(cost->variance.value))
		return 0;
	return score(left->costs[0], left->costs[1]);
}

/* The deepest of those with nearly the best claim, or NULL. Sets its measure. */
static struct tally_change *next_cause(const Search *search)
{
	struct tally_change *cause = NULL;
	enum tally_measure its_measure = MEASURE_SELF;
	double best = 0, deepest = 0;

	for (size_t slot = 0; slot < search->diff->n_slots; slot++)
		for (int measure = 0; measure < TALLY_MEASURES; measure++)
			best = fmax(best, claim_of(search, slot, measure));
	for (size_t slot = 0; best > 0 && slot < search->diff->n_slots; slot++) {
		for (int measure = 0; measure < TALLY_MEASURES; measure++) {
			const struct remainder *left = &search->suspects[slot].left[measure];
			double depth = left->depth / (left->costs[0] + left->costs[1]);

			if (claim_of(search, slot, measure) < NEARLY * best || depth <= deepest)
				continue;
			deepest = depth;
			cause = tally_diff_change(search->diff, slot);
			its_measure = measure;
		}
	}
	if (cause)
		cause->measure = its_measure;
	return cause;
}

static void take_stacks(Search *search, const struct tally_change *cause)
{
	struct stack *stacks = (void *)search->stacks->data;
	size_t kept = 0;

	for (size_t node = 1; node < search->n_nodes; node++)
		search->holds[node] = search->nodes[node].function == cause->id ||
				      (cause->measure == MEASURE_TOTAL &&
				       search->holds[search->nodes[node].parent]);
	for (size_t i = 0; i < search->stacks->len; i++) {
		if (search->holds[stacks[i].node])
			count_stack(search, &stacks[i], -1);
		else
			stacks[kept++] = stacks[i];
	}
	g_array_set_size(search->stacks, kept);
}

/* Sets its stacks aside, and notes whose excess went with them. */
static void accept_cause(Search *search, struct tally_change *cause)
{
	size_t n_slots = search->diff->n_slots;
	g_autofree struct suspect *before = g_memdup2(search->suspects, n_slots * sizeof(*before));

	cause->role = ROLE_CAUSE;
	cause->related = NULL;
	take_stacks(search, cause);
	for (size_t slot = 0; slot < n_slots; slot++) {
		struct tally_change *change = tally_diff_change(search->diff, slot);
		struct suspect *suspect = &search->suspects[slot];
		enum tally_measure measure = change->measure;
		double taken = (excess_of(&before[slot].left[measure]) -
				excess_of(&suspect->left[measure])) /
			       change->cost[measure].excess;

		if (change->role != ROLE_UNCHANGED ||
		    !tally_is_significant(change->cost[measure].p) || taken <= suspect->most_taken)
			continue;
		suspect->most_taken = taken;
		change->related = cause->name;
	}
}

static void search_causes(const struct test *test)
{
	g_auto(Search) search = { 0 };
	struct tally_change *cause;

	search_begin(&search, test);
	for (size_t n = 0; n < MAX_CAUSES && (cause = next_cause(&search)); n++)
		accept_cause(&search, cause);
	for (size_t slot = 0; slot < test->diff->n_slots; slot++) {
		struct tally_change *change = tally_diff_change(test->diff, slot);

		if (change->role != ROLE_UNCHANGED ||
		    !tally_is_significant(change->cost[change->measure].p))
			continue;
		if (claim_of(&search, slot, change->measure) > 0)
			change->related = NULL;
		change->role = change->related ? ROLE_INHERITED : ROLE_CAUSE;
	}
}

static enum tally_measure telling_measure(const struct tally_change *change)
{
	const struct tally_cost_change *self = &change->cost[MEASURE_SELF],
				       *total = &change->cost[MEASURE_TOTAL];

	if (change_is_leaf(change))
		return MEASURE_SELF;
	return tally_is_significant(self->p) && !tally_is_significant(total->p) ? MEASURE_SELF
										: MEASURE_TOTAL;
}

static bool is_tested(const struct tally_change *change)
{
	return !isnan(change->cost[MEASURE_TOTAL].p);
}

/* Changes by their size, and the rest by how near they came to being one. */
static float rank_of(const struct tally_change *change)
{
	if (change->role == ROLE_UNCHANGED)
		return (float)fmax(score_of(&change->cost[MEASURE_SELF]),
				   score_of(&change->cost[MEASURE_TOTAL]));
	return (float)fabs(change->cost[change->measure].excess);
}

static int compare_changes(const void *left, const void *right)
{
	const struct tally_change *a = left, *b = right;
	double a_excess = a->cost[a->measure].excess, b_excess = b->cost[b->measure].excess;

	if (a->role != b->role)
		return a->role < b->role ? -1 : 1;
	if (is_tested(a) != is_tested(b))
		return is_tested(a) ? -1 : 1;
	if (rank_of(a) != rank_of(b))
		return rank_of(a) > rank_of(b) ? -1 : 1;
	/* Growth comes before decline, and a function's own cost before its callers'. */
	return (a_excess < 0) - (b_excess < 0) ?: (int)a->measure - (int)b->measure;
}

void causes_find(const struct test *test)
{
	bool any = false;

	for (size_t i = 0; i < test->diff->changes->len; i++) {
		struct tally_change *change = tally_diff_change(test->diff, i);

		if (change->role != ROLE_UNCHANGED)
			continue;
		change->measure = telling_measure(change);
		any |= tally_is_significant(change->cost[change->measure].p);
	}
	if (any)
		search_causes(test);
}

void causes_sort(GArray *changes)
{
	g_array_sort(changes, compare_changes);
}

static double strength_of(const struct tally_change *change)
{
	return change->role == ROLE_CAUSE ? score_of(&change->cost[change->measure]) : 0;
}

bool *causes_mark_stacks(const struct test *test)
{
	const TallyDiff *diff = test->diff;
	size_t n_nodes;
	const struct tally_tree_node *nodes = tally_profile_nodes(test->profile, &n_nodes);
	double best = 0;

	for (size_t slot = 0; slot < diff->n_slots; slot++)
		best = fmax(best, strength_of(tally_diff_change(diff, slot)));
	if (!best)
		return NULL;

	g_autofree bool *under = g_new0(bool, n_nodes);
	bool *marks = g_new0(bool, n_nodes);

	for (size_t node = 1; node < n_nodes; node++) {
		uint32_t slot = slot_of(diff, nodes[node].function);
		const struct tally_change *change =
			slot == TALLY_NO_SLOT ? NULL : tally_diff_change(diff, slot);
		bool is_strong = change && strength_of(change) >= STRONG * best;

		under[node] = under[nodes[node].parent] ||
			      (is_strong && change->measure == MEASURE_TOTAL);
		marks[node] = under[node] || is_strong;
	}
	return marks;
}
