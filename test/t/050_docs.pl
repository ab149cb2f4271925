#!/usr/bin/perl
#
# Runs the examples in README.md and in each page under docs/, and follows their links.
#
# A page's ```sql blocks run in order, in one psql session, in a fresh database that has the
# extension. TimeZone is UTC and DateStyle is ISO. Any error fails the page.
#
# A comment on a line of its own, before a block, changes how that block is treated:
#
#   <!-- skip -->        before ```sql: it is not run.
#   <!-- needs hll -->   before ```sql: it is run only if the extensions named can be installed.
#   <!-- output -->      before ```text: this is what "psql -q" prints for the ```sql block above.
#                        Notices, blank lines and spaces at the end of a line are not compared.
#   <!-- file a.py -->   before another language: the tests of drivers run it under that name.
#
# A block may say CREATE EXTENSION windowing, though the extension is already there.
use strict;
use warnings FATAL => 'all';

use Pages qw(blocks_of);
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node create_database);

my $END_OF_BLOCK = '== end of block ==';

my $node = start_node('docs', conf => "datestyle = 'ISO, MDY'");
my %available =
  map { $_ => 1 } split /\n/,
  $node->safe_psql('postgres', 'SELECT name FROM pg_available_extensions');

sub can_run
{
	my ($block) = @_;
	my ($word, @extensions) = split ' ', $block->{mark};

	return 1 if !defined $word;
	return 0 if $word eq 'skip';
	return !grep { !$available{$_} } @extensions if $word eq 'needs';
	die "line $block->{line}: \"$block->{mark}\" means nothing before a block of SQL\n";
}

# The SQL blocks to run, each with the output that the page shows for it, if any.
sub examples_of
{
	my ($page) = @_;
	my @examples;

	for my $block (blocks_of($page))
	{
		if ($block->{language} eq 'sql')
		{
			push @examples, $block;
		}
		elsif ($block->{mark} eq 'output')
		{
			die "$page:$block->{line}: this output has no block of SQL of its own\n"
			  if !@examples || defined $examples[-1]{output};
			$examples[-1]{output} = $block->{text};
		}
	}
	return grep { can_run($_) } @examples;
}

sub tidy
{
	my ($text) = @_;

	return join "\n", grep { $_ ne '' } map { s/\s+$//r } split /\n/, $text;
}

sub check_page
{
	my ($page, $database, @examples) = @_;
	my $script = join '', "\\pset format aligned\n\\pset tuples_only off\n",
	  map { "$_->{text}\n\\echo $END_OF_BLOCK\n" } @examples;

	$script =~ s/^CREATE EXTENSION \Kwindowing;/IF NOT EXISTS windowing;/gim;
	create_database($node, $database);

	my ($status, $stdout, $stderr) = $node->psql($database, $script);
	my @outputs = "$stdout\n" =~ /(.*?)^\Q$END_OF_BLOCK\E\n/gms;

	for my $example (@examples)
	{
		my $name = "$page:$example->{line}";
		my $output = shift @outputs;

		return diag($stderr) if !ok(defined $output, "$name runs");
		is(tidy($output), tidy($example->{output}), "$name prints what the page shows")
		  if defined $example->{output};
	}
	return is($status, 0, "$page ends without an error");
}

# The anchor of each heading, as GitHub makes it.
sub anchors_of
{
	my ($page) = @_;

	return map { lc(s/[^\w\- ]//gr) =~ tr/ /-/r } slurp_file($page) =~ /^#+ (.*)$/mg;
}

sub broken_links_of
{
	my ($page) = @_;
	my @broken;

	for my $link (slurp_file($page) =~ /\]\((?!https:)([^)]+)\)/g)
	{
		my ($file, $anchor) = split /#/, $link;
		my $target = $file eq '' ? $page : ($page =~ s{[^/]*$}{}r) . $file;

		push @broken, $link
		  if !-e $target || (defined $anchor && !grep { $_ eq $anchor } anchors_of($target));
	}
	return "@broken";
}

is(broken_links_of($_), '', "the links of $_ lead somewhere") for glob '*.md docs/*.md';

my $pages = 0;

for my $page (grep { -f } 'README.md', sort glob 'docs/*.md')
{
	my @examples = examples_of($page);

	check_page($page, 'page' . ++$pages, @examples) if @examples;
}
ok($pages > 0, 'there are examples to run');

$node->stop;
done_testing();
