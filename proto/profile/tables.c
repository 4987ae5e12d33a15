#include "proto/profile/tables.h"

/* An inlined frame shares a location with the frames that it was inlined into. */
struct table_step {
	uint32_t line, location;
	uint32_t outermost; /* the place of that location's outermost frame */
	bool used;	    /* some sample has a location that ends here */
};

#define INIT_TABLE(table, row, key_bytes) tally_intern_init(table, key_bytes, sizeof(row))

static const struct tally_name *name_at(const Tables *tables, uint32_t place)
{
	return layout_name(&tables->layout, tables->layout.places[place].name);
}

static const struct site *site_at(const Tables *tables, uint32_t place)
{
	return profile_site(tables->layout.profile, name_at(tables, place));
}

/* The place at which the calling location ends. */
static uint32_t caller_of(const Tables *tables, uint32_t place)
{
	return tables->layout.places[tables->steps[place].outermost].parent;
}

static uint32_t add_mapping(Tables *tables, const struct site *site)
{
	if (!site || (!*site->file && !*site->build_id && !site->size))
		return 0;

	struct table_mapping key = { site->file, site->build_id, site->start, site->size,
				     site->offset };

	return tally_intern_add(&tables->mappings, &key) + 1;
}

/* pprof takes the first mapping for the program's own. */
static void add_main_mapping(Tables *tables)
{
	for (uint32_t place = 1; place < tables->layout.n_places; place++) {
		const struct site *site = site_at(tables, place);

		if (site && site->kind == KIND_USER && !site->inlined && *site->file &&
		    *site->file != '[' && !strstr(site->file, ".so")) {
			add_mapping(tables, site);
			return;
		}
	}
}

static void add_line(Tables *tables, uint32_t place)
{
	uint32_t parent = tables->layout.places[place].parent;
	const struct site *site = site_at(tables, place);
	struct table_function function = { name_at(tables, place)->text, "", "" };
	struct table_step *step = &tables->steps[place];
	struct table_line line = { .line = site ? site->line : 0 };

	if (site)
		function = (struct table_function){ function.name, site->symbol, site->source_file,
						    site->start_line };
	line.function = tally_intern_add(&tables->functions, &function) + 1;
	step->outermost = place;
	if (site && site->inlined && site_at(tables, parent) &&
	    !tables->layout.profile->callees_first) {
		line.caller = tables->steps[parent].line;
		step->outermost = tables->steps[parent].outermost;
	}
	step->line = tally_intern_add(&tables->lines, &line) + 1;
}

static void describe_mapping(Tables *tables, const struct table_location *location)
{
	struct table_mapping *mapping = tally_intern_row(&tables->mappings, location->mapping - 1);
	const struct table_line *line = tables_row(&tables->lines, location->line);
	const struct table_function *function = tables_row(&tables->functions, line->function);

	mapping->limit = mapping->size ? mapping->start + mapping->size
				       : MAX(mapping->limit, location->address + 1);
	mapping->has_files |= *function->source_file != 0;
	mapping->has_lines |= line->line != 0;
	/* Whatever gave the lines would have given any inlined calls. */
	mapping->has_inlined |= line->line || line->caller;
}

static void add_location(Tables *tables, uint32_t place)
{
	struct table_step *step = &tables->steps[place];
	const struct site *site = site_at(tables, step->outermost);
	struct table_location location = { site ? site->address : 0, add_mapping(tables, site),
					   step->line, name_at(tables, step->outermost)->kind };

	step->location = tally_intern_add(&tables->locations, &location) + 1;
	if (location.mapping)
		describe_mapping(tables, &location);
}

Tables tables_of(const TallyProfile *profile)
{
	Tables tables = { .layout = layout_of(profile),
			  .stack = g_array_new(false, false, sizeof(uint64_t)),
			  .labels = g_array_new(false, false, sizeof(struct tally_label)),
			  .leaves = g_ptr_array_new(),
			  .label_text = g_string_new(NULL) };
	uint32_t n_places = tables.layout.n_places;

	INIT_TABLE(&tables.mappings, struct table_mapping, offsetof(struct table_mapping, limit));
	INIT_TABLE(&tables.functions, struct table_function, sizeof(struct table_function));
	INIT_TABLE(&tables.lines, struct table_line, sizeof(struct table_line));
	INIT_TABLE(&tables.locations, struct table_location,
		   offsetof(struct table_location, kind) + sizeof(enum tally_kind));
	tables.steps = g_new0(struct table_step, n_places);
	for (uint32_t place = 1; place < n_places; place++)
		add_line(&tables, place);
	for (uint32_t place = n_places - 1; place > 0; place--) {
		for (int side = 0; side < TALLY_SIDES; side++)
			if (profile_first_leaf(profile, side, tables.layout.places[place].node))
				tables.steps[place].used = true;
		tables.steps[caller_of(&tables, place)].used |= tables.steps[place].used;
	}
	add_main_mapping(&tables);
	for (uint32_t place = 1; place < n_places; place++)
		if (tables.steps[place].used)
			add_location(&tables, place);
	return tables;
}

void tables_clear(Tables *tables)
{
	tally_intern_clear(&tables->mappings);
	tally_intern_clear(&tables->functions);
	tally_intern_clear(&tables->lines);
	tally_intern_clear(&tables->locations);
	layout_clear(&tables->layout);
	g_free(tables->steps);
	g_array_unref(tables->stack);
	g_array_unref(tables->labels);
	g_ptr_array_unref(tables->leaves);
	g_string_free(tables->label_text, true);
}

static int compare_leaves(const void *a, const void *b, void *profile)
{
	return strcmp(profile_labels_text(profile, (*(const struct leaf *const *)a)->labels),
		      profile_labels_text(profile, (*(const struct leaf *const *)b)->labels));
}

static void enter_place(Tables *tables, enum tally_side side, uint32_t place)
{
	const TallyProfile *profile = tables->layout.profile;

	g_ptr_array_set_size(tables->leaves, 0);
	for (const struct leaf *leaf =
		     profile_first_leaf(profile, side, tables->layout.places[place].node);
	     leaf; leaf = profile_next_leaf(profile, side, leaf))
		if (leaf->value[VALUE_SAMPLES] || leaf->value[VALUE_WEIGHT])
			g_ptr_array_add(tables->leaves, (void *)leaf);
	if (!tables->leaves->len)
		return;
	g_ptr_array_sort_with_data(tables->leaves, compare_leaves, (void *)profile);

	uint64_t *ids =
		(uint64_t *)g_array_set_size(tables->stack, tables->layout.places[place].depth)
			->data;
	size_t depth = 0;

	for (; place; place = caller_of(tables, place))
		ids[depth++] = tables->steps[place].location;
	g_array_set_size(tables->stack, depth);
}

/* See tally/profile/labels.h for the text. */
static struct tally_label_set split_labels(Tables *tables, const char *text)
{
	g_array_set_size(tables->labels, 0);
	for (char *rest = g_string_assign(tables->label_text, text)->str; *rest;) {
		struct tally_label label = { strsep(&rest, "=") };

		label.value = strsep(&rest, "\n");
		g_array_append_val(tables->labels, label);
	}
	return (struct tally_label_set){ (const struct tally_label *)tables->labels->data,
					 tables->labels->len };
}

bool tables_next_sample(Tables *tables, enum tally_side side, struct table_sample *sample)
{
	while (!sample->place || sample->leaf == tables->leaves->len) {
		if (sample->place + 1 == tables->layout.n_places)
			return false;
		enter_place(tables, side, ++sample->place);
		sample->leaf = 0;
	}

	const struct leaf *leaf = tables->leaves->pdata[sample->leaf++];

	sample->locations = (uint64_t *)tables->stack->data;
	sample->n_locations = tables->stack->len;
	sample->labels =
		split_labels(tables, profile_labels_text(tables->layout.profile, leaf->labels));
	memcpy(sample->value, leaf->value, sizeof(sample->value));
	return true;
}
