-- Goes before a script on a Redis that is out of memory, where only workers can make room. Redis stops a
-- script at a growing write only if that is its first, so begin with one that frees.
redis.call('DEL', ARGV[1] .. 'oxherd-nothing')
