/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-nvme: reads, writes and measures an NVMe over Fabrics namespace. */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/options.h"
#include "common/print.h"
#include "nvmf/commands.h"

static const char help[] =
	"Usage: rdmastor-nvme discover|identify|bench -a ADDRESS [OPTION...]\n"
	"       rdmastor-nvme read|write -a ADDRESS [OPTION...] [FILE]\n"
	"\n"
	"Talks NVMe over Fabrics to an RDMA target, with no kernel client. Without a\n"
	"FILE, or with -, it uses standard output or input.\n"
	"\n"
	"  discover  lists the target's subsystems.\n"
	"  identify  describes a subsystem and its namespaces.\n"
	"  read      copies a range to the file, changing it only once the copy is whole.\n"
	"  write     copies the file to a range of whole blocks, and flushes.\n"
	"  bench     measures reads.\n"
	"\n"
	"  -a, --traddr ADDRESS   the target; with commas, several paths to it\n"
	"  -s, --trsvcid PORT     its port (default 4420), or one for each path\n"
	"  -w, --host-traddr ADDRESS\n"
	"                         the address to connect from, or one for each path\n"
	"  -i, --nr-io-queues N   I/O queues on each path, up to 32 (default 1)\n"
	"  -o, --output-format normal|json\n"
	"                         json is like --json, in nvme-cli's form\n"
	"  -n, --nqn NQN          the subsystem; needed to write, or if there are several\n"
	"  -q, --hostnqn NQN      this host's name (default: from /etc/nvme/hostnqn)\n"
	"  -I, --hostid UUID      its identifier (default: from /etc/nvme/hostid)\n"
	"  -k, --keep-alive-tmo SECONDS\n"
	"                         how long the controller waits for us (default 5)\n"
	"      --nsid N           the namespace (default 1)\n"
	"      --offset SIZE      where the range starts (default 0)\n"
	"      --length SIZE      its length (default: to the end; to write, the file's)\n"
	"      --map WAY          put a request's pages under one key by alias, by bounce,\n"
	"                         or in the cheaper way (auto, the default)\n"
	"      --write            bench: measure writes, which DESTROYS the range's data;\n"
	"                         it needs -n, --offset and --length\n" COMMON_HELP;

enum {
	OPTION_NSID = OPTION_OWN,
	OPTION_OFFSET,
	OPTION_LENGTH,
	OPTION_MAP,
	OPTION_WRITE,
};

static const struct verb {
	const char *name;
	int (*run)(const struct nvme_job *job);
	/* The stream that stands in for its file, or -1 if it takes none. */
	int stream;
} verbs[] = {
	{ "discover", nvme_list_subsystems, -1 },
	{ "identify", nvme_describe, -1 },
	{ "read", nvme_get, STDOUT_FILENO },
	{ "write", nvme_put, STDIN_FILENO },
	{ "bench", nvme_bench, -1 },
};

struct invocation {
	struct options options;
	const struct verb *verb;
	/* As the options give them, or NULL. The first three are lists. */
	char *addresses, *ports, *sources;
	const char *host_nqn, *host_id;
	bool has_offset;
	struct nvme_job job;
};

static const char *parse_nqn(const char *name, const char *text)
{
	if (!*text || strlen(text) > NVMF_NQN_SIZE)
		errx(EXIT_USAGE, "--%s takes a name of 1 to %d bytes", name,
		     NVMF_NQN_SIZE);
	return text;
}

static enum fi_rdmastor_way parse_way(const char *text)
{
	/* Every way here is the FMR pool's. */
	if (!strcmp(text, "auto") || !strcmp(text, "fmr"))
		return FI_RDMASTOR_WAY_AUTO;
	if (!strcmp(text, "alias"))
		return FI_RDMASTOR_WAY_ALIAS;
	if (!strcmp(text, "bounce"))
		return FI_RDMASTOR_WAY_BOUNCE;
	errx(EXIT_USAGE, "--map takes auto, alias or bounce, not '%s'", text);
}

static void take_option(struct invocation *call, int option)
{
	struct nvme_job *job = &call->job;

	switch (option) {
	case 'a':
		call->addresses = optarg;
		break;
	case 's':
		call->ports = optarg;
		break;
	case 'w':
		call->sources = optarg;
		break;
	case 'i':
		job->params.queues = (uint32_t)parse_number(
			"nr-io-queues", optarg, 1, NVME_MAX_QUEUES);
		break;
	case 'o':
		job->wraps_records = call->options.json = !strcmp(optarg,
								  "json");
		if (!call->options.json && strcmp(optarg, "normal") != 0)
			errx(EXIT_USAGE,
			     "--output-format takes normal or json, not '%s'",
			     optarg);
		break;
	case 't':
		if (strcmp(optarg, "rdma") != 0)
			errx(EXIT_USAGE, "the only transport is rdma");
		break;
	case 'n':
		snprintf(job->params.nqn, sizeof(job->params.nqn), "%s",
			 parse_nqn("nqn", optarg));
		break;
	case 'q':
		call->host_nqn = parse_nqn("hostnqn", optarg);
		break;
	case 'I':
		call->host_id = optarg;
		break;
	case 'k':
		job->params.keep_alive = (unsigned int)parse_number(
			"keep-alive-tmo", optarg, 0, UINT16_MAX);
		break;
	case OPTION_NSID:
		job->params.nsid = (uint32_t)parse_number("nsid", optarg, 1,
							  NVME_NSID_ALL - 1);
		break;
	case OPTION_OFFSET:
		call->has_offset = true;
		job->offset = parse_size("offset", optarg, 0, INT64_MAX);
		break;
	case OPTION_LENGTH:
		job->length = parse_size("length", optarg, 0, INT64_MAX);
		break;
	case OPTION_MAP:
		job->params.way = parse_way(optarg);
		call->options.bench.has_pages = true;
		break;
	case OPTION_WRITE:
		job->bench_writes = true;
		break;
	default:
		take_common_option(&call->options, option, help);
	}
}

static void parse_options(struct invocation *call, int argc, char **argv)
{
	static const struct option known[] = {
		{ "traddr", required_argument, NULL, 'a' },
		{ "trsvcid", required_argument, NULL, 's' },
		{ "host-traddr", required_argument, NULL, 'w' },
		{ "nr-io-queues", required_argument, NULL, 'i' },
		{ "output-format", required_argument, NULL, 'o' },
		{ "transport", required_argument, NULL, 't' },
		{ "nqn", required_argument, NULL, 'n' },
		{ "hostnqn", required_argument, NULL, 'q' },
		{ "hostid", required_argument, NULL, 'I' },
		{ "keep-alive-tmo", required_argument, NULL, 'k' },
		{ "nsid", required_argument, NULL, OPTION_NSID },
		{ "namespace-id", required_argument, NULL, OPTION_NSID },
		{ "offset", required_argument, NULL, OPTION_OFFSET },
		{ "length", required_argument, NULL, OPTION_LENGTH },
		{ "map", required_argument, NULL, OPTION_MAP },
		{ "write", no_argument, NULL, OPTION_WRITE },
		COMMON_OPTIONS,
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, "a:s:w:i:o:t:n:q:I:k:h", known,
				     NULL)) != -1)
		take_option(call, option);
	call->job.pace = call->options.pace;
	call->job.bench = call->options.bench;
	call->job.params.timeout = call->options.timeout;
}

/* Cuts @list at its commas. Returns how many items it has. */
static size_t split_list(const char *name, char *list, size_t longest,
			 const char *items[NVME_MAX_PATHS])
{
	size_t count = 0;

	for (const char *item; (item = strsep(&list, ","));) {
		if (!*item || strlen(item) > longest || count == NVME_MAX_PATHS)
			errx(EXIT_USAGE,
			     "--%s takes up to %d items of 1 to %zu bytes, with commas between them",
			     name, NVME_MAX_PATHS, longest);
		items[count++] = item;
	}
	return count;
}

static void refuse_url(const char *text)
{
	if (url_after(text, NVME_SCHEME))
		errx(EXIT_USAGE,
		     "this tool takes no URL: give its parts with -a, -s, -n and --nsid");
}

/* An IPv6 address may have the brackets that it needs in a URL. */
static void copy_host(char *host, size_t room, const char *text)
{
	const size_t len = strlen(text);
	const bool has_brackets = *text == '[' && text[len - 1] == ']';

	snprintf(host, room, "%.*s", (int)len - 2 * has_brackets,
		 text + has_brackets);
}

static void take_target(struct address *path, const char *text)
{
	const char *colon = strchr(text, ':');

	refuse_url(text);
	if (colon && (colon == strrchr(text, ':') || strstr(text, "]:")))
		errx(EXIT_USAGE, "give the port with -s, not in '%s'", text);
	copy_host(path->host, sizeof(path->host), text);
}

/* A list of one serves every path. */
static void parse_paths(struct invocation *call)
{
	struct nvme_params *params = &call->job.params;
	const char *hosts[NVME_MAX_PATHS] = { "" };
	const char *ports[NVME_MAX_PATHS] = { NVME_PORT };
	const char *sources[NVME_MAX_PATHS] = { "" };
	struct address *path = params->paths;
	const size_t counts[] = {
		split_list("traddr", call->addresses, sizeof(path->host) - 1,
			   hosts),
		split_list("trsvcid", call->ports, sizeof(path->host), ports),
		split_list("host-traddr", call->sources,
			   sizeof(path->source) - 1, sources),
	};

	if (!counts[0])
		errx(EXIT_USAGE, "give the target's address with -a");
	params->path_count = MAX(counts[0], MAX(counts[1], counts[2]));
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
		if (counts[i] > 1 && counts[i] < params->path_count)
			errx(EXIT_USAGE,
			     "-a, -s and -w take one item, or one for each path");
	for (size_t i = 0; i < params->path_count; i++, path++) {
		take_target(path, hosts[counts[0] > 1 ? i : 0]);
		snprintf(path->port, sizeof(path->port), "%hu",
			 (uint16_t)parse_number("trsvcid",
						ports[counts[1] > 1 ? i : 0], 1,
						UINT16_MAX));
		copy_host(path->source, sizeof(path->source),
			  sources[counts[2] > 1 ? i : 0]);
	}
}

static const struct verb *find_verb(const char *name)
{
	if (!name)
		errx(EXIT_USAGE,
		     "give a command, such as discover: see --help");
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		if (!strcmp(name, verbs[i].name))
			return &verbs[i];
	errx(EXIT_USAGE, "there is no command '%s': see --help", name);
}

/* @words ends with NULL. */
static void parse_operands(struct invocation *call, char **words)
{
	const struct verb *verb = call->verb = find_verb(*words++);
	struct nvme_job *job = &call->job;

	if (*words)
		refuse_url(*words);
	if (verb->stream >= 0 && *words)
		job->file = *words++;
	else if (verb->stream >= 0 && isatty(verb->stream))
		errx(EXIT_USAGE, "name a file, or - to use the terminal");
	if (*words)
		errx(EXIT_USAGE, "unexpected argument '%s'", *words);
	parse_paths(call);
	if (verb->run != nvme_bench &&
	    (job->bench_writes || call->options.is_for_bench))
		errx(EXIT_USAGE,
		     "--write, --time, --count, --random and --stable are for bench");
	/* What discovery offers depends on who asks, and when. */
	if ((verb->run == nvme_put || job->bench_writes) && !*job->params.nqn)
		errx(EXIT_USAGE,
		     "name the subsystem to write to with -n: \"rdmastor-nvme discover\" lists them");
	if (job->bench_writes &&
	    (!call->has_offset || job->length == SIZE_UNKNOWN))
		errx(EXIT_USAGE,
		     "--write destroys data: give its range with --offset and --length");
	job->json = json_stream(&call->options,
				verb->run == nvme_get ? job->file : NULL);
}

int main(int argc, char **argv)
{
	struct invocation call = {
		.options = DEFAULT_OPTIONS,
		.job = { .params = { .keep_alive = NVME_DEFAULT_KEEP_ALIVE,
				     .queues = 1,
				     .hooks = &tool_hooks },
			 .length = SIZE_UNKNOWN,
			 .file = "-" },
	};
	struct nvme_params *params = &call.job.params;
	int err = 0;

	set_up_process(argc, argv, help);
	parse_options(&call, argc, argv);
	parse_operands(&call, argv + optind);
	if (rdmastor_nvme_name_host(&params->host, call.host_nqn, call.host_id))
		errx(EXIT_USAGE, "%s%s", call.host_id ? "--" : "",
		     rdmastor_error());

	if (!*params->nqn && call.verb->run != nvme_list_subsystems)
		err = nvme_choose_subsystem(params);
	if (!err)
		err = call.verb->run(&call.job);
	return conclude(err, call.job.json);
}
