from provider_servers import loop, mailbox, remote, s3, web  # noqa: F401
