/*
 * libiberty cannot be asked to stop. Back-references let a short symbol expand without bound, so it
 * is left with a jump once it has written too much. In two places it can also work for years and
 * write nothing, so symbols that would lead there are found first.
 */
#include "proto/profile/demangle.h"

#include <demangle.h>
#include <setjmp.h>
#include <stdlib.h>

#include "tally/wire/batch.h"

#define MAX_PARTS (4 * TALLY_MAX_STRING_BYTES)
#define MAX_BINDER_DIGITS 2

struct demangling {
	GString *out;
	size_t limit;
	jmp_buf too_long;
};

static void append_piece(const char *piece, size_t length, void *context)
{
	struct demangling *demangling = context;

	if (demangling->out->len + length > demangling->limit)
		longjmp(demangling->too_long, 1);
	g_string_append_len(demangling->out, piece, length);
}

typedef int (*demangler)(const char *, int, demangle_callbackref, void *);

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

/* A Rust binder, as in for<'a, 'b>, has a count in base 62. It is run through even if not shown. */
static bool has_huge_binder(const char *symbol)
{
	for (const char *at = symbol; (at = strchr(at + 1, 'G'));) {
		size_t digits = strspn(at + 1, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS);

		if (strchr("FD", at[-1]) && digits > MAX_BINDER_DIGITS && at[1 + digits] == '_')
			return true;
	}
	return false;
}

struct parts {
	uintptr_t start, size; /* of the array that holds them all */
	unsigned count;
};

/* A part counts each time that it is referred to. */
static void count_parts(struct parts *parts, const struct demangle_component *part)
{
	/* A later libiberty may have new kinds of leaves, whose fields are no parts. */
	if ((uintptr_t)part - parts->start >= parts->size || ++parts->count > MAX_PARTS)
		return;
	switch (part->type) {
	case DEMANGLE_COMPONENT_NAME:
	case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
	case DEMANGLE_COMPONENT_FUNCTION_PARAM:
	case DEMANGLE_COMPONENT_SUB_STD:
	case DEMANGLE_COMPONENT_BUILTIN_TYPE:
	case DEMANGLE_COMPONENT_OPERATOR:
	case DEMANGLE_COMPONENT_CHARACTER:
	case DEMANGLE_COMPONENT_NUMBER:
	case DEMANGLE_COMPONENT_UNNAMED_TYPE:
	case DEMANGLE_COMPONENT_FIXED_TYPE:
		break;
	case DEMANGLE_COMPONENT_EXTENDED_OPERATOR:
		count_parts(parts, part->u.s_extended_operator.name);
		break;
	case DEMANGLE_COMPONENT_CTOR:
		count_parts(parts, part->u.s_ctor.name);
		break;
	case DEMANGLE_COMPONENT_DTOR:
		count_parts(parts, part->u.s_dtor.name);
		break;
	case DEMANGLE_COMPONENT_LAMBDA:
	case DEMANGLE_COMPONENT_DEFAULT_ARG:
		count_parts(parts, part->u.s_unary_num.sub);
		break;
	default:
		count_parts(parts, part->u.s_binary.left);
		count_parts(parts, part->u.s_binary.right);
	}
}

/* Before it writes a C++ pack expansion or sizeof..., it searches the whole of it for the pack. */
static bool has_huge_pack(const char *symbol)
{
	if (!strstr(symbol, "Dp") && !strstr(symbol, "sp") && !strstr(symbol, "sZ"))
		return false;

	void *array = NULL;
	const struct demangle_component *root =
		cplus_demangle_v3_components(symbol, DMGL_ANSI, &array);
	struct parts parts = { (uintptr_t)array, 2 * strlen(symbol) * sizeof(*root) };

	if (!root)
		return true;
	count_parts(&parts, root);
	free(array);
	return parts.count > MAX_PARTS;
}

/*
 * D's is "_D", then each part of the name after its length, then its type. libiberty's reader
 * cannot be stopped, so only that plain form is read: names with templates stay as they are.
 */
static bool append_d(GString *out, const char *symbol)
{
	g_autoptr(GString) name = g_string_new(NULL);
	char *at = (char *)symbol + 2;

	while (*at >= '1' && *at <= '9') {
		size_t length = strtoul(at, &at, 10);

		if (strnlen(at, length) < length || g_str_has_prefix(at, "__T"))
			return false;
		g_string_append_len(g_string_append(name, name->len ? "." : ""), at,
				    (gssize)length);
		at += length;
	}
	if (!name->len || !*at || !strchr("FMUWR", *at))
		return false;
	g_string_append(out, name->str);
	return true;
}

/* OCaml's is as in "camlStdlib__List__map_270", or from 5.1 with "." or "$" before the function. */
static bool append_ocaml(GString *out, const char *symbol)
{
	g_autoptr(GString) name = g_string_new(symbol + strlen("caml"));
	const char *serial = strrchr(name->str, '_');

	if (!serial || !serial[1] || serial[1 + strspn(serial + 1, G_CSET_DIGITS)])
		return false;
	g_string_replace(g_string_truncate(name, serial - name->str), "__", ".", 0);
	g_string_append(out, g_strdelimit(name->str, "$", '.'));
	return true;
}

/* GNU Fortran's is "__MODULE_MOD_NAME". */
static bool append_fortran(GString *out, const char *symbol)
{
	const char *mark = strstr(symbol + 2, "_MOD_");

	if (mark)
		g_string_append_printf(out, "%.*s::%s", (int)(mark - symbol - 2), symbol + 2,
				       mark + strlen("_MOD_"));
	return mark;
}

static bool append_other_language(GString *out, const char *symbol, size_t length)
{
	bool (*append)(GString *, const char *) =
		g_str_has_prefix(symbol, "_D")					 ? append_d
		: g_str_has_prefix(symbol, "caml") && g_ascii_isupper(symbol[4]) ? append_ocaml
		: g_str_has_prefix(symbol, "__") && g_ascii_islower(symbol[2])	 ? append_fortran
										 : NULL;
	g_autofree char *mangled = append ? g_strndup(symbol, length) : NULL;

	return append && length > 4 && append(out, mangled);
}

bool demangle_append(GString *out, const char *symbol, size_t length)
{
	bool is_rust = g_str_has_prefix(symbol, "_R");

	if (length > TALLY_MAX_STRING_BYTES)
		return false;
	if (!is_rust && !g_str_has_prefix(symbol, "_Z"))
		return append_other_language(out, symbol, length);

	g_autofree char *mangled = g_strndup(symbol, length);

	if (is_rust)
		return !has_huge_binder(mangled) &&
		       append_demangled(out, mangled, rust_demangle_callback);
	/* Rust first: its older symbols are also valid C++, with a hash at the end. */
	return append_demangled(out, mangled, rust_demangle_callback) ||
	       (!has_huge_pack(mangled) &&
		append_demangled(out, mangled, cplus_demangle_v3_callback));
}
