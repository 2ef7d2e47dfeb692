/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What both versions do alike with the names in a folder. */
#include "lib/nfs/client.h"

int visit_entry(struct exchange *exchange, struct listing_cursor *cursor,
		const char *name, const struct nfs_node *node)
{
	int err = exchange_end(exchange);

	if (err || !strcmp(name, ".") || !strcmp(name, ".."))
		return err;
	/* A caller that joined such a name to a path could leave its folder. */
	if (!*name || strchr(name, '/'))
		return set_last_error(EPROTO,
				      "%s lists the impossible name '%.200s'",
				      exchange->call.client->fabric.name, name);
	return cursor->visit(cursor->context, name, node);
}

EXPORTED int rdmastor_nfs_list(struct nfs *nfs, const struct nfs_handle *folder,
			       nfs_visitor visit, void *context)
{
	struct listing_cursor cursor = { .visit = visit, .context = context };
	struct client *client = client_of(nfs);
	uint64_t landmark = 0;

	for (uint64_t page = 1;; page++) {
		int err = client->version->list_more(nfs, folder, &cursor);

		if (err || cursor.has_ended)
			return err;
		/* Brent's test for a cycle. */
		if (cursor.cookie == landmark)
			return set_last_error(EPROTO,
					      "%s lists a directory in circles",
					      client->fabric.name);
		if (powerof2(page))
			landmark = cursor.cookie;
	}
}

EXPORTED int rdmastor_nfs_verify_name(struct nfs *nfs, struct nfs_name name,
				      const struct nfs_handle *file)
{
	struct nfs_node found;
	int err = nfs->ops->lookup(nfs, name, &found);

	if (!err && !is_same_handle(&found.handle, file))
		return refuse(ENOENT);
	return err;
}

int doubt_existence(const struct exchange *exchange, int err)
{
	return err == EEXIST && exchange->call.may_have_run ? refuse(EALREADY) :
							      err;
}

int run_remove(struct exchange *exchange)
{
	int err = exchange_run(exchange);

	return err == ENOENT && exchange->call.may_have_run ? 0 : err;
}

int run_rename(struct exchange *exchange, struct nfs_name to,
	       const struct nfs_handle *file)
{
	int err = exchange_run(exchange);

	if (err != ENOENT || !exchange->call.may_have_run)
		return err;
	return rdmastor_nfs_verify_name(&exchange->call.client->nfs, to, file);
}

int check_granted(struct exchange *exchange, uint32_t asked, uint32_t granted)
{
	int err = exchange_end(exchange);

	return err || !(asked & ~granted) ? err : refuse(EACCES);
}
