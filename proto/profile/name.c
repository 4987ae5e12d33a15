/* What a function is shown as. */
#include <libiberty/demangle.h>
#include <setjmp.h>

#include "tally/profile/profile.h"

struct demangling {
	GString *out;
	size_t limit;
	jmp_buf too_long;
};

/* Back-references let a short symbol expand without bound, and libiberty cannot be asked to stop.
 */
static void append_piece(const char *piece, size_t length, void *context)
{
	struct demangling *demangling = context;

	if (demangling->out->len + length > demangling->limit)
		longjmp(demangling->too_long, 1);
	g_string_append_len(demangling->out, piece, length);
}

typedef int (*demangler)(const char *, int, demangle_callbackref, void *);

/* Without parameter lists, as perf shows them: overloads and a function's cold part are one. */
static bool append_demangled(GString *out, const char *symbol, demangler demangle)
{
	struct demangling demangling = { .out = out, .limit = out->len + TALLY_MAX_STRING_BYTES };
	size_t start = out->len;

	if (!setjmp(demangling.too_long)) {
		if (demangle(symbol, DMGL_ANSI, append_piece, &demangling) && out->len > start)
			return true;
	}
	g_string_truncate(out, start);
	return false;
}

static void append_symbol(GString *out, const char *symbol)
{
	/* "@plt" and a symbol's version are no part of its mangling. */
	const char *suffix = strchrnul(symbol, '@');

	if (g_str_has_prefix(symbol, "_Z") || g_str_has_prefix(symbol, "_R")) {
		g_autofree char *mangled = g_strndup(symbol, suffix - symbol);

		/* Rust first: its older symbols are also valid C++, with a hash at the end. */
		if (append_demangled(out, mangled, rust_demangle_callback) ||
		    append_demangled(out, mangled, cplus_demangle_v3_callback))
			symbol = suffix;
	}
	g_string_append(out, symbol);
}

void tally_function_display(GString *out, const struct tally_function *function)
{
	if (*function->name)
		append_symbol(out, function->name);
	else if (*function->file && !*function->build_id && !function->start)
		g_string_append(out, function->file);
	else if (*function->file)
		g_string_append_printf(out, "%s+0x%" G_GINT64_MODIFIER "x", function->file,
				       function->start);
	else
		g_string_append(out, "[unknown]");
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
