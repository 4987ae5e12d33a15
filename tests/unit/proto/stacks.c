#include "tests/unit/proto/stacks.h"

GArray *stacks_random(GRand *random, uint64_t weight_scale)
{
	static const char *const names[] = { "main",   "parse", "walk", "f(int, char)",
					     "a b 12", "<T>",	"über", "zip" };
	GArray *stacks = g_array_new(false, false, sizeof(struct plain_stack));

	for (int left = g_rand_int_range(random, 1, 150); left; left--) {
		struct plain_stack stack = { .depth =
						     g_rand_int_range(random, 1, STACKS_MOST_DEPTH),
					     .samples = g_rand_int_range(random, 1, 20) };

		stack.weight = stack.samples * g_rand_int_range(random, 2, 5) * weight_scale;
		for (size_t i = 0; i < stack.depth; i++)
			stack.frames[i] = names[g_rand_int_range(
				random, 0, MIN(2 + 2 * i, G_N_ELEMENTS(names)))];
		g_array_append_val(stacks, stack);
	}
	return stacks;
}

void stacks_shuffle(GRand *random, GArray *stacks)
{
	struct plain_stack *all = (struct plain_stack *)stacks->data;

	for (int i = stacks->len; i > 1; i--) {
		int other = g_rand_int_range(random, 0, i);
		struct plain_stack last = all[i - 1];

		all[i - 1] = all[other];
		all[other] = last;
	}
}

TallyProfile *stacks_profile(const GArray *stacks)
{
	TallyProfile *profile = tally_profile_new();

	for (size_t i = 0; i < stacks->len; i++) {
		const struct plain_stack *stack = &g_array_index(stacks, struct plain_stack, i);
		uint32_t node = 0;

		for (size_t frame = 0; frame < stack->depth; frame++)
			node = tally_profile_child(
				profile, node,
				tally_profile_name(profile, stack->frames[frame], KIND_USER));
		tally_profile_add(profile, SIDE_MAIN, node, stack->samples, stack->weight);
	}
	return profile;
}

GBytes *stacks_render(const TallyProfile *profile, const char *format, size_t max_nodes)
{
	return tally_profile_render(profile, tally_format_find(format, NULL),
				    &(struct tally_render){ "cpu-clock", .max_nodes = max_nodes });
}

char *stacks_render_text(const TallyProfile *profile, const char *format, size_t max_nodes)
{
	g_autoptr(GBytes) bytes = stacks_render(profile, format, max_nodes);

	return g_strndup(g_bytes_get_data(bytes, NULL) ?: "", g_bytes_get_size(bytes));
}
