#include "proto/audit/topdown.h"

#include "tally/wire/event.h"

enum cause { RETIRING, BAD_SPECULATION, FRONTEND, BACKEND };

static const struct tally_ratio_kind kinds[] = {
	[RETIRING] = { "topdown_retiring", "of slots retiring", .is_share = true },
	[BAD_SPECULATION] = { "topdown_bad_speculation", "of slots in bad speculation",
			      .is_share = true },
	[FRONTEND] = { "topdown_frontend_bound", "of slots frontend bound", .is_share = true },
	[BACKEND] = { "topdown_backend_bound", "of slots backend bound", .is_share = true },
};

#define PART_RETIRING "topdown-retiring"
#define PART_BAD "topdown-bad-spec"
#define PART_FRONTEND "topdown-fe-bound"
#define PART_BACKEND "topdown-be-bound"
#define TOTAL "topdown-total-slots"
#define ISSUED "topdown-slots-issued"
#define RETIRED "topdown-slots-retired"
#define FETCH "topdown-fetch-bubbles"
#define RECOVERY "topdown-recovery-bubbles"

/* clang-format off */
#define OF_FOUR(part, a, b, c) { { part, 1, 1 }, { a, 0, 1 }, { b, 0, 1 }, { c, 0, 1 } }
#define OF(part, whole) { { part, 1, 0 }, { whole, 0, 1 } }

/*
 * A metric is shown beside its first event, and the first formula whose events are all there holds.
 * The sum of the four parts comes before `slots`, since the CPU rounds each part to 8 bits.
 */
static const struct formula {
	enum cause cause;
	struct {
		const char *event;
		int above, below;
	} terms[TALLY_RATIO_MOST_TERMS];
} formulas[] = {
	{ RETIRING, OF_FOUR(PART_RETIRING, PART_BAD, PART_FRONTEND, PART_BACKEND) },
	{ BAD_SPECULATION, OF_FOUR(PART_BAD, PART_RETIRING, PART_FRONTEND, PART_BACKEND) },
	{ FRONTEND, OF_FOUR(PART_FRONTEND, PART_RETIRING, PART_BAD, PART_BACKEND) },
	{ BACKEND, OF_FOUR(PART_BACKEND, PART_RETIRING, PART_BAD, PART_FRONTEND) },
	{ RETIRING, OF(PART_RETIRING, "slots") },
	{ BAD_SPECULATION, OF(PART_BAD, "slots") },
	{ FRONTEND, OF(PART_FRONTEND, "slots") },
	{ BACKEND, OF(PART_BACKEND, "slots") },
	{ RETIRING, OF(RETIRED, TOTAL) },
	{ FRONTEND, OF(FETCH, TOTAL) },
	{ BAD_SPECULATION, { { ISSUED, 1 }, { RETIRED, -1 }, { RECOVERY, 1 }, { TOTAL, 0, 1 } } },
	{ BACKEND, { { TOTAL, 1, 1 }, { ISSUED, -1 }, { RECOVERY, -1 }, { FETCH, -1 } } },
};
/* clang-format on */

/* The input of that name that goes with `first`: of its own group, else of any; else `n_inputs`. */
static size_t find_input(const struct tally_ratio_input *inputs, size_t n_inputs,
			 const struct tally_ratio_input *first, const char *name)
{
	struct tally_event_parts scope = tally_event_split(first->event);
	size_t found = n_inputs;

	for (size_t i = 0; i < n_inputs; i++) {
		struct tally_event_parts event = tally_event_split(inputs[i].event);

		if (!inputs[i].in_slots || !tally_event_is_named(event, name) ||
		    !tally_event_same_scope(scope, event))
			continue;
		if (inputs[i].group == first->group)
			return i;
		found = MIN(found, i);
	}
	return found;
}

static bool apply(const struct formula *formula, const struct tally_ratio_input *inputs,
		  size_t n_inputs, struct tally_ratio *ratio)
{
	const struct tally_ratio_input *first = &inputs[ratio->numerator];

	if (!tally_event_is_named(tally_event_split(first->event), formula->terms[0].event))
		return false;
	for (size_t i = 0; i < TALLY_RATIO_MOST_TERMS && formula->terms[i].event; i++) {
		size_t input = i ? find_input(inputs, n_inputs, first, formula->terms[i].event)
				 : ratio->numerator;

		if (input == n_inputs)
			return false;
		ratio->terms[ratio->n_terms++] =
			(struct tally_ratio_term){ input, formula->terms[i].above,
						   formula->terms[i].below };
	}
	return true;
}

void topdown_add_ratios(GArray *ratios, const struct tally_ratio_input *inputs, size_t n_inputs,
			size_t numerator)
{
	for (size_t i = 0; inputs[numerator].in_slots && i < G_N_ELEMENTS(formulas); i++) {
		struct tally_ratio ratio = { &kinds[formulas[i].cause], numerator };

		if (apply(&formulas[i], inputs, n_inputs, &ratio)) {
			g_array_append_val(ratios, ratio);
			return;
		}
	}
}
