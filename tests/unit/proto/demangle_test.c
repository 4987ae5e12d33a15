/*
 * Symbols that would keep libiberty busy for years. A fault here shows as a test that never ends.
 */
#include "proto/profile/demangle.h"

#include "tests/support/unit.h"

static void assert_demangled(const char *symbol, const char *expected)
{
	g_autoptr(GString) out = g_string_new(NULL);

	assert_int_equal(demangle_append(out, symbol, strlen(symbol)), *expected != '\0');
	assert_string_equal(out->str, expected);
}

/* Each level of the type holds the one below it twice. */
static char *with_doubled_type(const char *before, size_t levels, const char *after)
{
	g_autoptr(GString) type = g_string_new("S0_IiE");

	for (size_t level = 0; level < levels; level++) {
		g_string_prepend(type, "S0_I");
		g_string_append_printf(type, "S%c_E", (G_CSET_DIGITS G_CSET_A_2_Z)[level + 1]);
	}
	return g_strconcat("_Z1fI1p", before, type->str, after, "Evv", NULL);
}

static void a_huge_pack_expansion_stays_mangled(void **state)
{
	static const char *const forms[][2] = { { "Dp", "" }, { "Xspst", "E" }, { "XsZst", "E" } };
	g_autofree char *small = with_doubled_type("Dp", 1, "");

	assert_demangled(small, "f<p, (p<p<int>, p<int> >)...>");
	for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
		g_autofree char *huge = with_doubled_type(forms[i][0], 34, forms[i][1]);

		assert_demangled(huge, "");
	}
}

static void real_packs_are_demangled(void **state)
{
	assert_demangled("_ZZ4callIJicEEvDpOT_ENKUlvE_clEv",
			 "call<int, char>(int&&, char&&)::{lambda()#1}::operator()");
	assert_demangled("_ZN4Dpdk10DispatcherC2Ev", "Dpdk::Dispatcher::Dispatcher");
}

static void a_huge_binder_stays_mangled(void **state)
{
	assert_demangled("_RINvC1a1bFG0_EuE", "a::b::<for<'a, 'b> fn()>");
	assert_demangled("_RMINvC1a1bFGzzzzzzzzzz_EuEu", "");
	assert_demangled("_RMINvC1a1bDGzzzzzzzzzz_EL_Eu", "");
}

static void other_languages_are_demangled(void **state)
{
	assert_demangled("_D3std5stdio4File5flushMFZv", "std.stdio.File.flush");
	assert_demangled("camlStdlib__List__map_270", "Stdlib.List.map");
	assert_demangled("camlStdlib__List.map_270", "Stdlib.List.map");
	assert_demangled("__solver_MOD_step", "solver::step");
	assert_demangled("_D3std99999999999999999999x", "");
	assert_demangled("_DYNAMIC", "");
	assert_demangled("caml_alloc_2", "");
	assert_demangled("__libc_start_main", "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_huge_pack_expansion_stays_mangled),
		cmocka_unit_test(other_languages_are_demangled),
		cmocka_unit_test(real_packs_are_demangled),
		cmocka_unit_test(a_huge_binder_stays_mangled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
