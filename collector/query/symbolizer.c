#include "collector/query/symbolizer.h"

#include <xxhash.h>

#define NAMES_PER_CHECK 64

struct Symbolizer {
	TallyProfile *profile;
	TallyTree *nameless; /* only its functions are used */
	GPtrArray *found;    /* for each one that was looked up: a raw name, or NULL */
	GStringChunk *text;
};

Symbolizer *symbolizer_new(TallyProfile *profile)
{
	Symbolizer *symbolizer = g_new(Symbolizer, 1);

	*symbolizer = (Symbolizer){ profile, tally_tree_new(), g_ptr_array_new(),
				    g_string_chunk_new(16 * KIB) };
	return symbolizer;
}

void symbolizer_free(Symbolizer *symbolizer)
{
	tally_tree_free(symbolizer->nameless);
	g_ptr_array_unref(symbolizer->found);
	g_string_chunk_free(symbolizer->text);
	g_free(symbolizer);
}

TallyProfile *symbolizer_profile(const Symbolizer *symbolizer)
{
	return symbolizer->profile;
}

bool symbolizer_fetch_symbols(Symbolizer *symbolizer, const Selection *selection,
			      const TallyTree *tree, GError **error)
{
	g_autoptr(GArray) questions = g_array_new(false, false, sizeof(struct symbol_question));
	g_autoptr(SymbolAnswers) answers = NULL;
	size_t n_functions;
	const struct tally_function *functions = tally_tree_functions(tree, &n_functions);

	for (size_t i = 0; i < n_functions; i++)
		if (symbols_may_name(&functions[i]))
			tally_tree_add_function(symbolizer->nameless, &functions[i]);
	functions = tally_tree_functions(symbolizer->nameless, &n_functions);
	for (size_t i = symbolizer->found->len; i < n_functions; i++)
		g_array_append_vals(
			questions,
			&(struct symbol_question){ functions[i].build_id, functions[i].start }, 1);
	answers = symbols_answer(selection->context->symbols, SYMBOL_FUNCTIONS,
				 (struct symbol_question *)questions->data, questions->len,
				 selection->query.deadline_ns, error);
	for (size_t i = 0; answers && i < questions->len; i++) {
		const struct symbol_question *asked =
			&g_array_index(questions, struct symbol_question, i);

		g_ptr_array_add(symbolizer->found,
				asked->n_frames ? g_string_chunk_insert_const(symbolizer->text,
									      asked->frames[0].name)
						: NULL);
	}
	return answers;
}

const char *symbolizer_found(Symbolizer *symbolizer, const struct tally_function *function)
{
	if (!symbols_may_name(function))
		return NULL;

	uint32_t asked = tally_tree_add_function(symbolizer->nameless, function);

	return asked < symbolizer->found->len ? symbolizer->found->pdata[asked] : NULL;
}

void *symbolizer_key(const struct tally_function *function)
{
	return GSIZE_TO_POINTER(XXH3_64bits_withSeed(function->build_id, strlen(function->build_id),
						     function->start));
}

bool symbolizer_named_since(Symbolizer *symbolizer, const Selection *selection,
			    const struct tally_function *function)
{
	const struct opened_data *opened = selection->context->opened;

	return symbolizer_found(symbolizer, function) ||
	       (opened && opened->named_since &&
		g_hash_table_contains(opened->named_since, symbolizer_key(function)));
}

/* Once demangled or escaped, a name can be many times its stored size. */
bool symbolizer_name_functions(Symbolizer *symbolizer, const Selection *selection,
			       const TallyTree *tree, GArray *names, GError **error)
{
	size_t n_functions;
	const struct tally_function *functions = tally_tree_functions(tree, &n_functions);

	while (names->len < n_functions) {
		struct tally_function function = functions[names->len];
		uint32_t name;

		function.name = symbolizer_found(symbolizer, &function) ?: function.name;
		name = tally_profile_function(symbolizer->profile, &function);
		g_array_append_val(names, name);
		if (names->len % NAMES_PER_CHECK == 0 &&
		    !selection_check(selection,
				     tally_tree_bytes(tree) +
					     tally_profile_bytes(symbolizer->profile),
				     error))
			return false;
	}
	return true;
}
