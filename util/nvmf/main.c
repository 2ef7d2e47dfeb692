/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-nvme: reads, writes and measures an NVMe over Fabrics namespace. */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <libnvme.h>

#include "common/options.h"
#include "common/print.h"
#include "common/tuning.h"
#include "nvmf/commands.h"
#include "nvmf/discovery.h"

#define UUID_NQN "nqn.2014-08.org.nvmexpress:uuid:"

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
	"  -a, --traddr ADDRESS   the target\n"
	"  -s, --trsvcid PORT     its port (default 4420)\n"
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
	const char *address;
	char port[8];
	bool has_offset;
	/* As the options give it, or NULL. */
	const char *host_id;
	struct host host;
	char host_nqn[NVME_NQN_LENGTH];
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
		call->address = optarg;
		break;
	case 's':
		snprintf(call->port, sizeof(call->port), "%hu",
			 (uint16_t)parse_number("trsvcid", optarg, 1,
						UINT16_MAX));
		break;
	case 't':
		if (strcmp(optarg, "rdma") != 0)
			errx(EXIT_USAGE, "the only transport is rdma");
		break;
	case 'n':
		job->controller.nqn = parse_nqn("nqn", optarg);
		break;
	case 'q':
		call->host.nqn = parse_nqn("hostnqn", optarg);
		break;
	case 'I':
		call->host_id = optarg;
		break;
	case 'k':
		job->controller.keep_alive = (unsigned int)parse_number(
			"keep-alive-tmo", optarg, 0, UINT16_MAX);
		break;
	case OPTION_NSID:
		job->nsid = (uint32_t)parse_number("nsid", optarg, 1,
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
		job->way = parse_way(optarg);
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

	while ((option = getopt_long(argc, argv, "a:s:t:n:q:I:k:h", known,
				     NULL)) != -1)
		take_option(call, option);
	call->job.pace = call->options.pace;
	call->job.bench.count = call->options.count;
	call->job.bench.seconds = call->options.seconds;
	call->job.controller.timeout = call->options.timeout;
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

	if (verb->stream >= 0 && *words)
		job->file = *words++;
	else if (verb->stream >= 0 && isatty(verb->stream))
		errx(EXIT_USAGE, "name a file, or - to use the terminal");
	if (*words)
		errx(EXIT_USAGE, "unexpected argument '%s'", *words);
	if (!call->address)
		errx(EXIT_USAGE, "give the target's address with -a");
	if (verb->run != nvme_bench &&
	    (job->bench_writes || call->options.is_for_bench))
		errx(EXIT_USAGE, "--write, --time and --count are for bench");
	/* What discovery offers depends on who asks, and when. */
	if ((verb->run == nvme_put || job->bench_writes) &&
	    !job->controller.nqn)
		errx(EXIT_USAGE,
		     "name the subsystem to write to with -n: \"rdmastor-nvme discover\" lists them");
	if (job->bench_writes &&
	    (!call->has_offset || job->length == SIZE_UNKNOWN))
		errx(EXIT_USAGE,
		     "--write destroys data: give its range with --offset and --length");
	job->json = json_stream(&call->options,
				verb->run == nvme_get ? job->file : NULL);
}

static bool take_id(struct host *host, const char *uuid)
{
	return strlen(uuid) == NVME_UUID_LEN_STRING - 1 &&
	       !nvme_uuid_from_string(uuid, host->id);
}

static bool take_id_from_nqn(struct host *host, const char *nqn)
{
	const char *uuid = nqn ? strstr(nqn, "uuid:") : NULL;

	return uuid && take_id(host, uuid + strlen("uuid:"));
}

/*
 * In nvme-cli's order, as reservations and access lists go by both: the
 * options, /etc/nvme, the one from the other, and then the machine's UUID.
 */
static void name_host(struct invocation *call)
{
	char *file_nqn = nvmf_hostnqn_from_file(),
	     *file_id = nvmf_hostid_from_file();
	const char *nqn = call->host.nqn ? call->host.nqn : file_nqn;
	const char *id = call->host_id ? call->host_id : file_id;
	char uuid[NVME_UUID_LEN_STRING];

	if (id && !take_id(&call->host, id))
		errx(EXIT_USAGE, "%s must be a UUID, not '%s'",
		     call->host_id ? "--hostid" : "/etc/nvme/hostid", id);
	if (!id && !take_id_from_nqn(&call->host, nqn)) {
		char *generated = nvmf_hostnqn_generate();

		if (!take_id_from_nqn(&call->host, generated))
			nvme_uuid_random(call->host.id);
		free(generated);
	}
	nvme_uuid_to_string(call->host.id, uuid);
	snprintf(call->host_nqn, sizeof(call->host_nqn), "%s%s",
		 nqn ? nqn : UUID_NQN, nqn ? "" : uuid);
	call->host.nqn = call->host_nqn;
	free(file_nqn);
	free(file_id);
}

int main(int argc, char **argv)
{
	struct invocation call = {
		.options = DEFAULT_OPTIONS,
		.port = "4420",
		.job = { .controller.keep_alive = 5,
			 .length = SIZE_UNKNOWN,
			 .file = "-" },
	};
	struct controller_params *params = &call.job.controller;
	char only_nqn[NVME_NQN_LENGTH + 1];
	struct fabric fabric;
	int err;

	set_up_process(argc, argv, help);
	parse_options(&call, argc, argv);
	parse_operands(&call, argv + optind);
	name_host(&call);
	tune_provider(call.job.pace.depth);

	params->fabric = &fabric;
	params->host = &call.host;
	err = fabric_open(&fabric, call.address, call.port);
	if (!err && !params->nqn && call.verb->run != nvme_list_subsystems) {
		err = discover_only_subsystem(params, only_nqn);
		params->nqn = only_nqn;
	}
	if (!err)
		err = call.verb->run(&call.job);
	fabric_close(&fabric);
	return conclude(err, call.job.json);
}
