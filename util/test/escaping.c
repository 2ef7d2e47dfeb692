/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Names from a server, on a terminal and in JSON. */
#include <fcntl.h>
#include <locale.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

#include "common/print.h"
#include "test/nfs_client.h"

#define E_ACUTE "\xc3\xa9"
#define CSI "\xc2\x9b"
/* Each with the character that ends its effect. */
#define OVERRIDE "\xe2\x80\xae\xe2\x80\xac"
#define ISOLATE "\xe2\x81\xa6\xe2\x81\xa9"

SUITE(escaping, set_up_nfs);

/* What "ls" shows of a name on a terminal. */
static void assert_shown(const char *name, const char *wanted)
{
	int terminal = posix_openpt(O_RDWR | O_NOCTTY), side;
	char path[64], line[128] = "";
	struct termios modes;

	cr_assert(terminal >= 0 && !unlockpt(terminal));
	side = open(ptsname(terminal), O_WRONLY | O_NOCTTY);
	cr_assert(!tcgetattr(side, &modes));
	cfmakeraw(&modes);
	cr_assert(!tcsetattr(side, TCSANOW, &modes));
	dup2(side, fileno(stdout));
	close(side);

	reset_nfs(1);
	snprintf(path, sizeof(path), EXPORT "/%s", name);
	nfsd_add(path, NFS_FILE, "", 0);
	nfs_job.remote = EXPORT;
	assert_works(run_nfs(nfs_ls));
	fflush(stdout);
	for (size_t i = 0; i + 1 < sizeof(line) && !strchr(line, '\n'); i++)
		cr_assert_eq(read(terminal, line + i, 1), 1);
	line[strcspn(line, "\n")] = '\0';
	cr_assert_str_eq(line, wanted);
	close(terminal);
}

Test(escaping, a_terminal_gets_only_what_is_printable)
{
	cr_assert(setlocale(LC_CTYPE, "C.UTF-8"));
	assert_shown("a b" E_ACUTE, "a b" E_ACUTE);
	assert_shown("\033[2J\r\n\177", "\\x1b[2J\\x0d\\x0a\\x7f");
	assert_shown("\\x1b", "\\\\x1b");
	assert_shown(CSI "\xff\xc3", "\\xc2\\x9b\\xff\\xc3");
	assert_shown(OVERRIDE, "\\xe2\\x80\\xae\\xe2\\x80\\xac");
	assert_shown(ISOLATE, "\\xe2\\x81\\xa6\\xe2\\x81\\xa9");
	cr_assert(setlocale(LC_CTYPE, "C"));
	assert_shown(E_ACUTE, "\\xc3\\xa9");
}

Test(escaping, a_file_gets_the_name_as_it_is)
{
	print_text(stdout, "\033\\\xff");
	cr_assert(!strcmp(output(), "\033\\\xff"));
}

Test(escaping, an_error_is_always_escaped)
{
	FILE *before = stderr;
	int status;

	stderr = stdout;
	status = conclude(fail("a\033b"), stdout);
	stderr = before;
	cr_assert_eq(status, EXIT_FAILURE);
	cr_assert(strstr(output(), ": a\\x1bb\n{ \"error\": \"a\\u001bb\" }"));
}

Test(escaping, json_is_harmless_utf8_in_any_locale)
{
	static const char *const names[][2] = {
		{ "a/\"\\" E_ACUTE, "a/\\\"\\\\" E_ACUTE },
		{ "\033\n\177" CSI, "\\u001b\\n\\u007f\\u009b" },
		{ OVERRIDE ISOLATE, "\\u202e\\u202c\\u2066\\u2069" },
		{ E_ACUTE "\xff", E_ACUTE "\\\\xff\", \"n_hex\": \"c3a9ff" },
		/* A surrogate, and what lies past the last code point. */
		{ "\xed\xa0\x80",
		  "\\\\xed\\\\xa0\\\\x80\", \"n_hex\": \"eda080" },
		{ "\xf4\x90\x80\x80",
		  "\\\\xf4\\\\x90\\\\x80\\\\x80\", \"n_hex\": \"f4908080" },
	};
	char wanted[128];

	for (size_t i = 0; i < 2 * ARRAY_SIZE(names); i++) {
		json_object *object = json_object_new_object();
		const char *printed;

		cr_assert(setlocale(LC_CTYPE, i % 2 ? "C.UTF-8" : "C"));
		json_add_text(object, "n", names[i / 2][0]);
		json_print(stdout, object);
		printed = output();
		snprintf(wanted, sizeof(wanted), "{ \"n\": \"%s\" }\n",
			 names[i / 2][1]);
		cr_assert_str_eq(printed, wanted);
	}
}
