/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-nfs: copies, lists and measures files on an NFS/RDMA server. */
#include <err.h>
#include <unistd.h>

#include "common/options.h"
#include "common/print.h"
#include "common/tuning.h"
#include "nfs/commands.h"
#include "nfs/url.h"

static const char help[] =
	"Usage: rdmastor-nfs cp [OPTION...] SOURCE TARGET\n"
	"       rdmastor-nfs ls [-lh] [OPTION...] URL\n"
	"       rdmastor-nfs bench [OPTION...] URL\n"
	"\n"
	"Talks NFSv3 over RDMA to a server, with no mount. A URL is\n"
	"nfs://HOST[:PORT]/PATH, with the path as the server sees it. Write ? in it\n"
	"as %3F, and % as %25. Arguments may follow, such as ?version=3&uid=1000.\n"
	"\n"
	"  cp     copies between a URL and a local file, or - for standard input or\n"
	"         output. The target is changed only once the copy is whole.\n"
	"  ls     lists a directory.\n"
	"  bench  reads a file; in a directory, writes and reads a scratch file.\n"
	"\n"
	"      --map WAY          offer a request's pages as a list (chunks), under one\n"
	"                         key (fmr), or in the cheaper way (auto, the default)\n"
	"  -l, --long             ls: also print modes, owners, sizes and times\n"
	"  -h, --human-readable   ls -l: print sizes such as 1.5K and 20M\n"
	"      --length SIZE      bench: bytes to go round (default: the file, or 16m)\n" COMMON_HELP;

enum {
	OPTION_MAP = OPTION_OWN,
	OPTION_LENGTH,
};

struct command {
	struct options options;
	struct url url;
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

static void parse_options(struct command *command, int argc, char **argv)
{
	static const struct option known[] = {
		{ "map", required_argument, NULL, OPTION_MAP },
		{ "length", required_argument, NULL, OPTION_LENGTH },
		{ "long", no_argument, NULL, 'l' },
		{ "human-readable", no_argument, NULL, 'h' },
		COMMON_OPTIONS,
		{ 0 },
	};
	struct nfs_job *job = &command->job;
	int option;

	while ((option = getopt_long(argc, argv, "lh", known, NULL)) != -1) {
		if (option == OPTION_MAP)
			job->map = parse_map(optarg);
		else if (option == OPTION_LENGTH)
			job->bench.length = parse_size("length", optarg, 1,
						       INT64_MAX);
		else if (option == 'l')
			job->long_list = true;
		else if (option == 'h')
			job->has_units = true;
		else
			take_common_option(&command->options, option, help);
	}
	job->pace = command->options.pace;
	job->bench.count = command->options.count;
	job->bench.seconds = command->options.seconds;
}

/* Returns the operand that is the URL. */
static const char *parse_copy(struct command *command, int count, char **words)
{
	bool gets;

	if (count != 2 || is_url(words[0]) == is_url(words[1]))
		errx(EXIT_USAGE,
		     "cp takes a source and a target, of which one is nfs://HOST/PATH");
	gets = is_url(words[0]);
	command->run = gets ? nfs_get : nfs_put;
	command->job.local = words[gets];
	return words[!gets];
}

static void parse_operands(struct command *command, int count, char **words)
{
	const char *url, *fault;

	if (!count)
		errx(EXIT_USAGE, "give a command, cp, ls or bench: see --help");
	if (!strcmp(words[0], "cp")) {
		url = parse_copy(command, count - 1, words + 1);
	} else if (!strcmp(words[0], "ls") || !strcmp(words[0], "bench")) {
		if (count != 2)
			errx(EXIT_USAGE, "%s takes one URL", words[0]);
		command->run = strcmp(words[0], "ls") ? nfs_bench : nfs_ls;
		url = words[1];
	} else {
		errx(EXIT_USAGE, "there is no command '%s': see --help",
		     words[0]);
	}
	if (command->run != nfs_bench &&
	    (command->job.bench.length || command->options.is_for_bench))
		errx(EXIT_USAGE, "--length, --time and --count are for bench");
	if (command->run != nfs_ls &&
	    (command->job.long_list || command->job.has_units))
		errx(EXIT_USAGE, "-l and -h are for ls: see --help");

	fault = url_parse(&command->url, url);
	if (fault)
		errx(EXIT_USAGE,
		     "cannot use '%s' as nfs://HOST[:PORT]/PATH: %s", url,
		     fault);
	if (command->run == nfs_put && command->url.is_read_only)
		errx(EXIT_USAGE, "the target's URL says readonly");
	if (command->url.params.timeout <= 0)
		command->url.params.timeout = command->options.timeout;
	command->job.is_read_only = command->url.is_read_only;
	command->job.remote = command->url.path;
	command->job.json = json_stream(
		&command->options,
		command->run == nfs_get ? command->job.local : NULL);
}

static size_t keys_in_flight(const struct nfs_job *job)
{
	size_t pages = howmany(job->pace.block, (size_t)getpagesize());

	return job->pace.depth * (job->map == NFS_MAP_CHUNKS ? pages : 1);
}

int main(int argc, char **argv)
{
	struct command command = { .options = DEFAULT_OPTIONS };
	struct nfs *nfs = NULL;
	struct fabric fabric;
	int err;

	set_up_process(argc, argv, help);
	parse_options(&command, argc, argv);
	parse_operands(&command, argc - optind, argv + optind);
	tune_provider(keys_in_flight(&command.job));

	if (!fabric_open(&fabric, command.url.host, command.url.port))
		nfs = nfs_connect(&fabric, &command.url.params);
	if (!nfs && !strcmp(command.url.port, "2049"))
		extend_failure(
			"; 2049 is NFS's port for TCP, and 20049 that for RDMA");
	err = nfs ? command.run(nfs, &command.job) : -1;
	nfs_disconnect(nfs);
	fabric_close(&fabric);
	return conclude(err, command.job.json);
}
