/* What a function is shown as. */
#include "proto/profile/demangle.h"
#include "tally/profile/lens.h"

static void append_symbol(GString *out, const char *symbol)
{
	/* "@plt" and a symbol's version are no part of its mangling. */
	const char *suffix = strchrnul(symbol, '@');

	g_string_append(out, demangle_append(out, symbol, suffix - symbol) ? suffix : symbol);
}

void tally_function_display(GString *out, const struct tally_function *function)
{
	if (*function->name)
		append_symbol(out, function->name);
	else if (*function->file && !*function->build_id && !function->start)
		g_string_append(out, function->file);
	else if (*function->file)
		g_string_append_printf(out, "%s+0x%" G_GINT64_MODIFIER "x", function->file,
				       function->start & (TALLY_FILE_OFFSET - 1));
	else
		g_string_append(out, "[unknown]");
}

const char *tally_function_file(const struct tally_function *function)
{
	const char *slash = strrchr(function->file, '/');

	if (*function->file)
		return slash && slash[1] ? slash + 1 : function->file;
	if (!*function->name)
		return "[unknown]";
	/* A marker stays what it is. */
	return *function->name == '[' ? function->name : TALLY_NO_FILE;
}

int tally_name_compare(const struct tally_name *a, const struct tally_name *b)
{
	int order = strcmp(a->text, b->text);

	return order ? order : (int)a->kind - (int)b->kind;
}

const char *tally_kind_text(enum tally_kind kind)
{
	static const char *const texts[] = {
		[KIND_USER] = "user",	    [KIND_JIT] = "jit",	  [KIND_KERNEL] = "kernel",
		[KIND_PYTHON] = "python",   [KIND_RUBY] = "ruby", [KIND_PHP] = "php",
		[KIND_JAVA] = "java",	    [KIND_JS] = "js",	  [KIND_MARKER] = "marker",
		[KIND_PROCESS] = "process",
	};

	return texts[kind];
}
