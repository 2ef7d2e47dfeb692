/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-nfs: copies, lists, removes and measures files on an NFS/RDMA
 * server. */
#include <err.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/options.h"
#include "common/print.h"
#include "nfs/commands.h"

static const char help[] =
	"Usage: rdmastor-nfs cp [-rp] [OPTION...] SOURCE... TARGET\n"
	"       rdmastor-nfs ls [-lh] [OPTION...] URL\n"
	"       rdmastor-nfs mkdir [-p] [OPTION...] URL...\n"
	"       rdmastor-nfs rm [-rf] [OPTION...] URL...\n"
	"       rdmastor-nfs bench [OPTION...] URL\n"
	"\n"
	"Talks NFS 3, 4.1 or 4.2 over RDMA to a server, with no mount. A URL is\n"
	"nfs://HOST[:PORT]/PATH, with the path as the server sees it. Write ? in it\n"
	"as %3F, and % as %25. Arguments may follow, such as ?version=4.1&uid=1000.\n"
	"\n"
	"  cp     copies between URLs and local files, or - for standard input or\n"
	"         output. A file is changed only once its copy is whole.\n"
	"  ls     lists a directory.\n"
	"  mkdir  makes directories.\n"
	"  rm     removes files.\n"
	"  bench  reads a file; in a directory, writes and reads a scratch file.\n"
	"\n"
	"  -r, -R, --recursive    cp, rm: take directories too, and follow no link\n"
	"  -p, --preserve         cp: keep modes, owners, times and hard links\n"
	"  -a, --archive          cp: the same as -rp\n"
	"  -p, --parents          mkdir: make the whole path, where it is missing\n"
	"  -f, --force            rm: a file that is missing is no failure\n"
	"      --map WAY          offer a request's pages as a list (chunks), under one\n"
	"                         key (fmr), or in the cheaper way (auto, the default)\n"
	"  -l, --long             ls: also print modes, owners, sizes and times\n"
	"  -h, --human-readable   ls -l: print sizes such as 1.5K and 20M\n"
	"      --length SIZE      bench: bytes to go round (default: the file, or 16m)\n" COMMON_HELP;

enum {
	OPTION_MAP = OPTION_OWN,
	OPTION_LENGTH,
	/* Both stand for -p. */
	OPTION_PRESERVE,
	OPTION_PARENTS,
};

static const struct verb {
	const char *name;
	/* For cp it depends on the operands. */
	int (*run)(struct nfs *nfs, const struct nfs_job *job);
	/* The short options that it takes. */
	const char *letters;
	bool takes_several, writes;
} verbs[] = {
	{ "cp", NULL, "rRpaf", true, false },
	{ "ls", nfs_ls, "lh", false, false },
	{ "mkdir", nfs_make_folders, "p", true, true },
	{ "rm", nfs_remove_all, "rRf", true, true },
	{ "bench", nfs_bench, "", false, false },
};

struct invocation {
	struct options options;
	enum nfs_map map;
	/* By letter. */
	bool is_given[128];
	bool has_preserve, has_parents;
	/* The first URL. */
	struct nfs_url url;
	struct nfs_job job;
	int (*run)(struct nfs *nfs, const struct nfs_job *job);
};

static enum nfs_map parse_map(const char *text)
{
	static const char *const names[] = { [NFS_MAP_AUTO] = "auto",
					     [NFS_MAP_CHUNKS] = "chunks",
					     [NFS_MAP_FMR] = "fmr" };

	for (enum nfs_map map = 0; map < ARRAY_SIZE(names); map++)
		if (!strcmp(text, names[map]))
			return map;
	errx(EXIT_USAGE, "--map takes auto, chunks or fmr, not '%s'", text);
}

static void parse_options(struct invocation *call, int argc, char **argv)
{
	static const char letters[] = "rRpaflh";
	static const struct option known[] = {
		{ "map", required_argument, NULL, OPTION_MAP },
		{ "length", required_argument, NULL, OPTION_LENGTH },
		{ "recursive", no_argument, NULL, 'r' },
		{ "preserve", no_argument, NULL, OPTION_PRESERVE },
		{ "parents", no_argument, NULL, OPTION_PARENTS },
		{ "archive", no_argument, NULL, 'a' },
		{ "force", no_argument, NULL, 'f' },
		{ "long", no_argument, NULL, 'l' },
		{ "human-readable", no_argument, NULL, 'h' },
		COMMON_OPTIONS,
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, letters, known, NULL)) != -1) {
		call->options.bench.has_pages |= option == OPTION_MAP;
		if (option == OPTION_MAP)
			call->map = parse_map(optarg);
		else if (option == OPTION_LENGTH)
			call->options.bench.length =
				parse_size("length", optarg, 1, INT64_MAX);
		else if (option == OPTION_PRESERVE)
			call->has_preserve = true;
		else if (option == OPTION_PARENTS)
			call->has_parents = true;
		else if (option < OPTION_BLOCK && strchr(letters, option))
			call->is_given[option] = true;
		else
			take_common_option(&call->options, option, help);
	}
}

static void take_options(struct invocation *call, const struct verb *verb)
{
	const bool *is_given = call->is_given;
	struct nfs_job *job = &call->job;

	for (int letter = 1; letter < (int)sizeof(call->is_given); letter++)
		if (is_given[letter] && !strchr(verb->letters, letter))
			errx(EXIT_USAGE, "-%c is not for %s: see --help",
			     letter, verb->name);
	if ((call->has_preserve && verb->run) ||
	    (call->has_parents && verb->run != nfs_make_folders))
		errx(EXIT_USAGE,
		     "--preserve is for cp, and --parents for mkdir");
	if (verb->run != nfs_bench &&
	    (call->options.bench.length || call->options.is_for_bench))
		errx(EXIT_USAGE,
		     "--length, --time, --count, --random and --stable are for bench");
	job->pace = call->options.pace;
	job->bench = call->options.bench;
	job->is_recursive = is_given['r'] || is_given['R'] || is_given['a'];
	job->preserves = is_given['p'] || is_given['a'] || call->has_preserve;
	job->makes_parents = is_given['p'] || call->has_parents;
	job->is_forced = is_given['f'];
	job->long_list = is_given['l'];
	job->has_units = is_given['h'];
	job->umask = umask(0);
	umask(job->umask);
}

static bool is_url(const char *text)
{
	return url_after(text, NFS_SCHEME) != NULL;
}

static void parse_url(struct nfs_url *url, const char *text)
{
	if (rdmastor_nfs_parse_url(url, text))
		errx(EXIT_USAGE,
		     "cannot use '%s' as nfs://HOST[:PORT]/PATH: %s", text,
		     rdmastor_error());
}

/* Puts each one's path in its place. */
static void parse_urls(struct invocation *call, int count, char **words)
{
	const struct address *server = &call->url.params.address;
	struct nfs_url url;

	parse_url(&call->url, words[0]);
	while (count--) {
		parse_url(&url, words[count]);
		if (strcasecmp(url.params.address.host, server->host) != 0 ||
		    strcmp(url.params.address.port, server->port) != 0 ||
		    strcmp(strchrnul(words[count], '?'),
			   strchrnul(words[0], '?')) != 0)
			errx(EXIT_USAGE,
			     "'%s' and '%s' must have the same server and arguments",
			     words[0], words[count]);
		words[count] = strdup(url.path);
		if (!words[count])
			err(EXIT_FAILURE, NULL);
	}
}

static void parse_copy(struct invocation *call, int count, char **words)
{
	struct nfs_job *job = &call->job;
	const bool gets = count && is_url(words[0]);
	const bool is_one_file = count == 2 && !job->is_recursive;

	for (int i = 0; i < MAX(count, 2); i++) {
		if (count < 2 || is_url(words[i]) != (gets == (i < count - 1)))
			errx(EXIT_USAGE,
			     "cp takes sources and a target, of which one side is nfs://HOST/PATH");
		if (!is_one_file && !strcmp(words[i], "-"))
			errx(EXIT_USAGE, "- is for one file, without -r");
	}
	parse_urls(call, gets ? count - 1 : 1,
		   gets ? words : words + count - 1);
	job->source_count = (size_t)count - 1;
	job->local = words[gets ? count - 1 : 0];
	if (gets)
		call->run = is_one_file ? nfs_get : nfs_get_all;
	else
		call->run = is_one_file ? nfs_put : nfs_put_all;
}

static const struct verb *find_verb(const char *name)
{
	if (!name)
		errx(EXIT_USAGE,
		     "give a command, such as cp or ls: see --help");
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		if (!strcmp(name, verbs[i].name))
			return &verbs[i];
	errx(EXIT_USAGE, "there is no command '%s': see --help", name);
}

/* @words ends with NULL. */
static void parse_operands(struct invocation *call, int count, char **words)
{
	const struct verb *verb = find_verb(*words++);
	struct nfs_params *params = &call->url.params;
	struct nfs_job *job = &call->job;

	take_options(call, verb);
	call->run = verb->run;
	job->sources = (const char *const *)words;
	job->source_count = (size_t)--count;
	if (!verb->run)
		parse_copy(call, count, words);
	else if (count == 1 || (count && verb->takes_several))
		parse_urls(call, count, words);
	else
		errx(EXIT_USAGE, "%s takes %s", verb->name,
		     verb->takes_several ? "URLs" : "one URL");
	if (call->url.is_read_only &&
	    (verb->writes || call->run == nfs_put || call->run == nfs_put_all))
		errx(EXIT_USAGE, "the target's URL says readonly");

	if (params->timeout <= 0)
		params->timeout = call->options.timeout;
	if (params->depth)
		job->pace.depth = params->depth;
	params->depth = job->pace.depth;
	params->map = call->map;
	params->hooks = &tool_hooks;
	job->is_root = !params->uid;
	job->is_read_only = call->url.is_read_only;
	job->remote = call->url.path;
	job->json = json_stream(&call->options,
				call->run == nfs_get ? job->local : NULL);
}

int main(int argc, char **argv)
{
	struct invocation call = { .options = DEFAULT_OPTIONS };
	struct nfs *nfs;
	int status;

	set_up_process(argc, argv, help);
	parse_options(&call, argc, argv);
	parse_operands(&call, argc - optind, argv + optind);

	if (rdmastor_nfs_connect(&call.url.params, &nfs))
		status = fail("%s", rdmastor_error());
	else
		status = call.run(nfs, &call.job);
	rdmastor_nfs_disconnect(nfs);
	return conclude(status, call.job.json);
}
