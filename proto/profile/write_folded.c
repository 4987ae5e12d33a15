/* Folded stacks. The format has no comments and no escapes, so a name's ';' becomes ':'. */
#include "proto/profile/format.h"

static void append_value(GString *out, u128 value)
{
	g_string_append_c(out, ' ');
	g_string_append(out, tally_digits(value).text);
}

static u128 scale_value(u128 value, double scale)
{
	return scale == 1 ? value : (u128)MIN(value * (long double)scale + 0.5L, 0x1p126L);
}

void write_folded(GString *out, const TallyProfile *profile, const struct tally_render *render)
{
	g_auto(Layout) layout = layout_of(profile);
	g_autofree uint32_t *lengths = g_new0(uint32_t, layout.n_places);
	g_autoptr(GString) stack = g_string_new(NULL);

	for (size_t i = 1; i < layout.n_places && render_may_go_on(render, out); i++) {
		const struct place *place = &layout.places[i];
		u128 self = profile_self(profile, SIDE_MAIN, place->node, render->value);
		u128 base = profile_self(profile, SIDE_BASE, place->node, render->value);
		size_t start;

		g_string_truncate(stack, lengths[place->parent]);
		if (place->parent)
			g_string_append_c(stack, ';');
		start = stack->len;
		g_string_append(stack, layout_name(&layout, place->name)->text);
		for (char *at = stack->str + start; (at = strchr(at, ';'));)
			*at = ':';
		lengths[i] = stack->len;
		if (!self && !base)
			continue;
		g_string_append_len(out, stack->str, stack->len);
		if (profile->compared)
			append_value(out, render->base_scale ? scale_value(base, render->base_scale)
							     : base);
		append_value(out, self);
		g_string_append_c(out, '\n');
	}
}
