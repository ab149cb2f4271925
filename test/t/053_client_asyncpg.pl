#!/usr/bin/perl
#
# asyncpg, which asks the server for the type of each parameter, and sends them in binary.
use strict;
use warnings FATAL => 'all';

use ClientTest qw(needs_python on_each_route check_calls);
use Test::More;

my $python = needs_python('asyncpg');

on_each_route(sub { check_calls([ $python, 'test/clients/call.py', 'asyncpg' ], '::timestamptz') });
done_testing();
