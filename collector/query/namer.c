#include "collector/query/namer.h"

struct Namer {
	TallyProfile *profile;
	TallyTree *nameless; /* only its functions are used */
	GPtrArray *late;     /* for those that were asked about: a raw name, or NULL */
};

Namer *namer_new(TallyProfile *profile)
{
	Namer *namer = g_new(Namer, 1);

	*namer = (Namer){ profile, tally_tree_new(), g_ptr_array_new_with_free_func(g_free) };
	return namer;
}

void namer_free(Namer *namer)
{
	tally_tree_free(namer->nameless);
	g_ptr_array_unref(namer->late);
	g_free(namer);
}

TallyProfile *namer_profile(const Namer *namer)
{
	return namer->profile;
}

bool namer_can_ask(const struct tally_function *function)
{
	return function->kind == TALLY_FILE(USER) && *function->build_id;
}

static bool wants_name(const struct tally_function *function)
{
	return !*function->name && namer_can_ask(function);
}

bool namer_learn(Namer *namer, const Selection *selection, const TallyTree *tree, GError **error)
{
	g_autoptr(GArray) questions = g_array_new(false, false, sizeof(struct symbol_question));
	g_autoptr(SymbolAnswers) answers = NULL;
	size_t n_functions;
	const struct tally_function *functions = tally_tree_functions(tree, &n_functions);

	for (size_t i = 0; i < n_functions; i++)
		if (wants_name(&functions[i]))
			tally_tree_add_function(namer->nameless, &functions[i]);
	functions = tally_tree_functions(namer->nameless, &n_functions);
	for (size_t i = namer->late->len; i < n_functions; i++)
		g_array_append_vals(
			questions,
			&(struct symbol_question){ functions[i].build_id, functions[i].start }, 1);
	answers = symbols_answer(selection->archive->symbols, SYMBOL_FUNCTIONS,
				 (struct symbol_question *)questions->data, questions->len,
				 selection->query.deadline_ns, error);
	for (size_t i = 0; answers && i < questions->len; i++) {
		const struct symbol_question *asked =
			&g_array_index(questions, struct symbol_question, i);

		g_ptr_array_add(namer->late,
				asked->n_frames ? g_strdup(asked->frames[0].name) : NULL);
	}
	return answers;
}

void namer_extend(Namer *namer, const TallyTree *tree, GArray *names)
{
	size_t n_functions;
	const struct tally_function *functions = tally_tree_functions(tree, &n_functions);

	while (names->len < n_functions) {
		struct tally_function function = functions[names->len];
		uint32_t name;

		if (wants_name(&function)) {
			uint32_t asked = tally_tree_add_function(namer->nameless, &function);

			if (asked < namer->late->len && namer->late->pdata[asked])
				function.name = namer->late->pdata[asked];
		}
		name = tally_profile_function(namer->profile, &function);
		g_array_append_val(names, name);
	}
}
