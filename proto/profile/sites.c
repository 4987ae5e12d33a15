/* The places in functions that a located profile tells apart, each with a name of its own. */
#include "proto/profile/model.h"
#include "tally/base/text.h"
#include "tally/profile/lines.h"

#define MAX_FILES_IN_NOTE 12
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

void tally_profile_set_located(TallyProfile *profile)
{
	profile->located = true;
}

bool tally_profile_is_located(const TallyProfile *profile)
{
	return profile->located;
}

static const char *intern_printable(TallyProfile *profile, const char *text)
{
	tally_text_append_printable(g_string_truncate(profile->printable, 0), text);
	return profile_intern(profile, profile->printable->str);
}

uint32_t profile_name_site(TallyProfile *profile, const struct site *site)
{
	struct site key = *site, *row;
	uint32_t index;

	key.symbol = intern_printable(profile, site->symbol);
	key.source_file = intern_printable(profile, site->source_file);
	key.file = intern_printable(profile, site->file);
	key.build_id = intern_printable(profile, site->build_id);
	index = tally_intern_add(&profile->sites, &key);
	row = tally_intern_row(&profile->sites, index);
	if (!row->name) {
		struct tally_name name = { profile_name_at(profile, site->plain)->text, site->kind,
					   index + 1 };

		row->name = g_array_append_val(profile->names, name)->len - 1;
	}
	return row->name;
}

int site_compare(const struct site *a, const struct site *b)
{
	if (!a || !b)
		return !!a - !!b;

	const int orders[] = {
		COMPARE(a->address, b->address),
		COMPARE(a->line, b->line),
		COMPARE(a->start_line, b->start_line),
		COMPARE(a->inlined, b->inlined),
		COMPARE(a->from_debug_info, b->from_debug_info),
		COMPARE(a->takes_symbols, b->takes_symbols),
		COMPARE(a->start, b->start),
		COMPARE(a->size, b->size),
		COMPARE(a->offset, b->offset),
	};

	for (size_t i = 0; i < G_N_ELEMENTS(orders); i++)
		if (orders[i])
			return orders[i];
	return strcmp(a->file, b->file) ?: strcmp(a->build_id, b->build_id)
	       ?: strcmp(a->source_file, b->source_file) ?: strcmp(a->symbol, b->symbol);
}

/* A file that has frames with no line, and what was sampled in those. */
struct lacking {
	const char *file;
	u128 self;
};

static int compare_lacking(const void *left, const void *right)
{
	const struct lacking *a = left, *b = right;

	return COMPARE(b->self, a->self) ?: strcmp(a->file, b->file);
}

static void find_lacking(const TallyProfile *profile, struct tally_intern *files)
{
	tally_intern_init(files, sizeof(char *), sizeof(struct lacking));
	for (uint32_t node = 1; node < profile->trie.n_nodes; node++) {
		const struct site *site = profile_site(
			profile, profile_name_at(profile, profile->trie.nodes[node].function));
		struct lacking *lacking;

		if (!site || site->line)
			continue;
		lacking = tally_intern_row(files, tally_intern_add(files, &site->file));
		lacking->self += profile_self(profile, SIDE_MAIN, node, VALUE_WEIGHT);
	}
}

void tally_profile_note_missing_lines(GString *out, const TallyProfile *profile)
{
	u128 total = tally_profile_total(profile, SIDE_MAIN, VALUE_WEIGHT);
	struct tally_intern files;

	find_lacking(profile, &files);
	if (files.n_rows)
		qsort(files.rows, files.n_rows, sizeof(struct lacking), compare_lacking);
	for (uint32_t i = 0; i < MIN(files.n_rows, MAX_FILES_IN_NOTE); i++) {
		const struct lacking *lacking = tally_intern_row(&files, i);

		g_string_append_printf(out, "%s%s (%.1f%%)",
				       i ? ", " : "frames with no line, and their self cost: ",
				       *lacking->file ? lacking->file : TALLY_NO_FILE,
				       total ? 100 * (double)lacking->self / (double)total : 0);
	}
	if (files.n_rows > MAX_FILES_IN_NOTE)
		g_string_append_printf(out, " and %u more", files.n_rows - MAX_FILES_IN_NOTE);
	if (files.n_rows)
		g_string_append_c(out, '\n');
	tally_intern_clear(&files);
}
