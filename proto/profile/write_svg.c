/* A flame graph as one SVG file under its audit. It has no script, so it is safe to pass around. */
#include <math.h>

#include "proto/profile/format.h"
#include "tally/profile/prune.h"

#define WIDTH 1200
#define MARGIN 10
#define ROW 17
#define CHARACTER 7.23 /* the advance of a 12px monospace font */
#define COLUMNS ((size_t)((WIDTH - 2 * MARGIN) / CHARACTER))

/* Appends up to `most` characters as XML text, ending with an ellipsis if there were more. */
static void append_text(GString *out, const char *text, size_t most)
{
	for (size_t shown = 0; *text; text = g_utf8_next_char(text), shown++) {
		gunichar character = g_utf8_get_char(text);

		if (shown + 1 == most && *g_utf8_next_char(text)) {
			g_string_append(out, "&#8230;");
			return;
		}
		if (character < 0x80 && strchr("<>&\"'", (int)character))
			g_string_append_len(out,
					    (char[]){ '&', '#', '0' + character / 10,
						      '0' + character % 10, ';' },
					    5);
		else
			g_string_append_unichar(out, character);
	}
}

/* Returns how many rows it took. */
static size_t append_heading(GString *out, char **lines)
{
	size_t row = 0;

	for (; *lines; lines++) {
		for (const char *rest = *lines; *rest; row++) {
			size_t length = MIN((size_t)g_utf8_strlen(rest, -1), COLUMNS);
			const char *end = g_utf8_offset_to_pointer(rest, length);
			const char *space = memrchr(rest, ' ', end - rest);
			g_autofree char *piece = NULL;

			if (*end && space)
				end = space + 1;
			piece = g_strndup(rest, end - rest);
			g_string_append_printf(out, "<text x=\"%d\" y=\"%zu\"%s>", MARGIN,
					       MARGIN + 12 + row * ROW,
					       row ? "" : " font-weight=\"bold\"");
			append_text(out, piece, SIZE_MAX);
			g_string_append(out, "</text>\n");
			rest = end;
		}
	}
	return row;
}

struct colour {
	int red, green, blue;
};

/* A name always gets the same shade of its kind's colour. */
static struct colour kind_colour(const struct tally_name *name)
{
	static const struct colour colours[] = {
		[KIND_USER] = { 245, 166, 76 },	    [KIND_JIT] = { 104, 200, 165 },
		[KIND_KERNEL] = { 116, 176, 228 },  [KIND_MARKER] = { 190, 190, 190 },
		[KIND_PROCESS] = { 200, 170, 214 }, [KIND_PYTHON] = { 150, 200, 110 },
		[KIND_RUBY] = { 232, 130, 130 },    [KIND_PHP] = { 160, 165, 222 },
		[KIND_JAVA] = { 110, 195, 200 },    [KIND_JS] = { 222, 205, 90 },
	};
	struct colour colour = colours[name->kind];
	int shade = g_str_hash(name->text) % 32;

	return (struct colour){ MIN(colour.red + shade, 255), colour.green + shade,
				MIN(colour.blue + shade, 255) };
}

/* Orange for growth and blue for decline, which colour-blind readers can tell apart. */
static struct colour change_colour(double share, double base_share)
{
	double strength =
		share == base_share ? 0 : fabs(share - base_share) / MAX(share, base_share);
	struct colour full = share > base_share ? (struct colour){ 240, 120, 30 }
						: (struct colour){ 70, 145, 220 };
	int plain = 228;

	strength = sqrt(strength);
	return (struct colour){ plain + (int)((full.red - plain) * strength),
				plain + (int)((full.green - plain) * strength),
				plain + (int)((full.blue - plain) * strength) };
}

struct box {
	const struct tally_name *name;
	u128 total;
	double share, base_share; /* the base's is NaN outside a diff */
	double x;
	size_t y;
};

static void append_box(GString *out, const struct box *box, const char *unit, u128 whole)
{
	double width = box->share * (WIDTH - 2 * MARGIN);
	struct colour colour = isnan(box->base_share) ? kind_colour(box->name)
						      : change_colour(box->share, box->base_share);

	g_string_append_printf(out, "<g data-total=\"%s\"><title>", tally_digits(box->total).text);
	append_text(out, box->name->text, SIZE_MAX);
	g_string_append_printf(out, " (%s, %.2f%%", amount_text(box->total, unit).text,
			       100 * box->share);
	if (!isnan(box->base_share))
		g_string_append_printf(out, ", was %.2f%%", 100 * box->base_share);
	if (whole)
		g_string_append_printf(out, "; %.2f%% of the whole",
				       100 * (double)box->total / (double)whole);
	g_string_append_printf(out,
			       ")</title><rect x=\"%.2f\" y=\"%zu\" width=\"%.2f\" height=\"%d\" "
			       "fill=\"#%02x%02x%02x\"/>",
			       box->x, box->y, MAX(width - 0.5, width / 2), ROW - 1, colour.red,
			       colour.green, colour.blue);
	if (width >= 4 * CHARACTER) {
		g_string_append_printf(out, "<text x=\"%.2f\" y=\"%zu\">", box->x + 3, box->y + 12);
		append_text(out, box->name->text, (width - 6) / CHARACTER);
		g_string_append(out, "</text>");
	}
	g_string_append(out, "</g>\n");
}

/* Draws the root at `top`, and returns where the deepest row ends. */
static size_t append_boxes(GString *out, const TallyProfile *profile,
			   const struct tally_render *render, size_t top)
{
	const char *unit = render_unit(profile, render, render->value);
	g_autofree u128 *totals = profile_node_totals(profile, SIDE_MAIN, render->value);
	g_autofree u128 *bases = profile_node_totals(profile, SIDE_BASE, render->value);
	g_auto(Layout) layout = layout_of(profile);
	g_autofree double *next_x = g_new(double, layout.n_places);
	/* With costs, the base is shown as a share of the selection's total too. */
	double base_whole =
		render->base_scale ? (double)totals[0] / render->base_scale : (double)bases[0];
	size_t bottom = top;

	next_x[0] = MARGIN;
	for (size_t i = 0; i < layout.n_places && render_may_go_on(render, out); i++) {
		const struct place *place = &layout.places[i];
		struct box box = {
			.name = layout_name(&layout, place->name),
			.total = totals[place->node],
			.base_share = bases[0] ? (double)bases[place->node] / base_whole : NAN,
			.x = next_x[place->parent],
			.y = top + (size_t)place->depth * ROW,
		};

		next_x[i] = box.x;
		if (!box.total)
			continue;
		box.share = (double)box.total / (double)totals[0];
		if (i)
			next_x[place->parent] += box.share * (WIDTH - 2 * MARGIN);
		append_box(out, &box, unit, render->whole > totals[0] ? render->whole : 0);
		bottom = MAX(bottom, box.y + ROW);
	}
	return bottom;
}

static char *note_with_tree_error(const struct tally_render *render)
{
	u128 error = tally_profile_tree_error(render->listed, SIDE_MAIN, render->value);

	if (!error)
		return g_strdup(render->note);
	return g_strdup_printf(
		"%seach frame may be short by up to %s; exact=true reads every stack\n",
		render->note ?: "",
		amount_text(error, render_unit(render->listed, render, render->value)).text);
}

void write_svg(GString *out, const TallyProfile *profile, const struct tally_render *render)
{
	g_autofree char *note = note_with_tree_error(render);
	struct tally_render noted = *render;

	noted.note = note;

	g_auto(GStrv) heading = heading_lines(profile, &noted);
	size_t top = 2 * MARGIN + append_heading(out, heading) * ROW;
	size_t height = append_boxes(out, profile, render, top) + MARGIN;
	g_autofree char *head = g_strdup_printf(
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
		"viewBox=\"0 0 %d %zu\" font-family=\"monospace\" font-size=\"12\" "
		"fill=\"#1a1a1a\" "
		"xml:space=\"preserve\">\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#ffffff\"/>\n",
		WIDTH, height, WIDTH, height);

	g_string_prepend(out, head);
	g_string_append(out, "</svg>\n");
}
