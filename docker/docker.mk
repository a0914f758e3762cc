# make docker-test [ENGINE=docker|buildah] [BASE=IMAGE]

.PHONY: docker-test
docker-test:
	@tests/install demo 14
	@ENGINE='$(ENGINE)' BASE='$(BASE)' docker/test-image
