/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Connects, and chooses the version.
 *
 * NFS 3 comes first, as its paths are always the server's own. NFS 4's start at
 * a root that an administrator may put anywhere, so the same URL could name
 * another file. It is used if the server has no NFS 3, or if the MOUNT service
 * does not give the first path.
 */
#include "lib/nfs/client.h"

#include <stdlib.h>
#include <unistd.h>

#define NFS_PROGRAM 100003

static AUTH *make_credentials(const struct nfs_params *params)
{
	char host[MAX_MACHINE_NAME + 1] = "";

	if (params->uid == geteuid() && params->gid == getegid())
		return authunix_create_default();
	/* Another identity does not get our supplementary groups. */
	gethostname(host, sizeof(host) - 1);
	return authunix_create(host, params->uid, params->gid, 0, NULL);
}

static void use_version(struct client *client,
			const struct nfs_version *version)
{
	client->version = version;
	client->nfs.ops = &version->ops;
}

int client_use_version4(struct client *client)
{
	use_version(client, &nfs4);
	client->is_undecided = false;
	return nfs4_start(&client->nfs);
}

/* Calls the null procedure of @version, if the URL allows any of @choices. */
static int probe(struct client *client, unsigned int choices, uint32_t version,
		 bool *is_served)
{
	struct exchange exchange;
	int err;

	*is_served = false;
	if (!(client->params.versions & choices))
		return 0;
	exchange_begin(&exchange, &client->nfs, 0, NULL);
	exchange.call.rpc.version = version;
	err = exchange_run(&exchange);
	*is_served = !err;
	return err == -EPROTONOSUPPORT ? 0 : err;
}

static int negotiate(struct client *client)
{
	const unsigned int allowed = client->params.versions;
	bool has3, has4 = false;
	int err = probe(client, NFS_V3, 3, &has3);

	/* Only NFS 3 has a mount port. */
	if (!err && !(has3 && client->params.mount_port))
		err = probe(client, NFS_V4, 4, &has4);
	client->is_undecided = has3 && has4;
	if (err || has3)
		return err;
	if (has4)
		return client_use_version4(client);
	return set_last_error(EPROTONOSUPPORT, "%s does not serve NFS %s",
			      client->fabric.name,
			      allowed == NFS_V3 ? "3" :
			      allowed & NFS_V3	? "3 or 4" :
						  "4");
}

static void transmit(struct loop *loop)
{
	struct client *client = CONTAINER_OF(loop, struct client, loop);

	if (client->rpc.loop)
		rpc_transmit(&client->rpc);
}

static int open_client(struct client *client)
{
	struct rpc *rpc = &client->rpc;
	int err = fabric_open(&client->fabric, &client->params.address,
			      !client->params.hooks, &last_error);

	if (err)
		return err;
	rpc->auth = make_credentials(&client->params);
	if (!rpc->auth)
		return set_last_error(ENOMEM, "cannot make RPC credentials");
	err = loop_open(&client->loop, transmit, client->params.hooks);
	if (err)
		return err;
	rpc->ops = &nfs_rpc_ops;
	rpc->loop = &client->loop;
	rpc->fabric = &client->fabric;
	rpc->program = NFS_PROGRAM;
	rpc->timeout = client->params.timeout;
	rpc->makes_lists = client->params.map == NFS_MAP_CHUNKS;
	rpc_init(rpc);
	loop_unlock(&client->loop);
	return negotiate(client);
}

EXPORTED int rdmastor_nfs_connect(const struct nfs_params *params,
				  struct nfs **nfs)
{
	struct client *client = calloc(1, sizeof(*client));
	int err;

	*nfs = NULL;
	if (!client)
		return out_of_memory();
	client->params = *params;
	if (params->timeout <= 0)
		client->params.timeout = DEFAULT_TIMEOUT;
	if (!params->depth)
		client->params.depth = MAX_DEPTH;
	use_version(client, &nfs3);
	err = open_client(client);
	if (!err) {
		*nfs = &client->nfs;
		return 0;
	}
	if (!client->rpc.has_connected && !strcmp(params->address.port, "2049"))
		error_format(
			&last_error, last_error.number,
			"%s; 2049 is NFS's port for TCP, and 20049 that for RDMA",
			last_error.text);
	rdmastor_nfs_disconnect(&client->nfs);
	return err;
}

EXPORTED void rdmastor_nfs_disconnect(struct nfs *nfs)
{
	const struct error before = last_error;
	struct client *client;

	if (!nfs)
		return;
	client = client_of(nfs);
	if (client->rpc.loop) {
		loop_lock(&client->loop);
		session_close(client);
		loop_close(&client->loop);
	}
	if (client->rpc.auth)
		auth_destroy(client->rpc.auth);
	fabric_close(&client->fabric);
	free(client);
	last_error = before;
}
