# Reads the examples out of README.md and the pages under docs/.
package Pages;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(blocks_of);

# A page's fenced blocks, each with its language, first line, text and the comment before it.
sub blocks_of
{
	my ($page) = @_;
	my (@blocks, $open);
	my $mark = '';
	my $number = 0;

	for my $line (split /^/, slurp_file($page))
	{
		$number++;
		if (defined $open)
		{
			if ($line =~ /^\s*```\s*$/) { undef $open; }
			else { $open->{text} .= $line =~ s/^$open->{indent}//r; }
		}
		elsif ($line =~ /^(\s*)```(\w*)/)
		{
			$open = { indent => $1, language => $2, line => $number, text => '', mark => $mark };
			push @blocks, $open;
			$mark = '';
		}
		elsif ($line =~ /\S/)
		{
			$mark = $line =~ /^\s*<!--\s*(.*?)\s*-->\s*$/ ? $1 : '';
		}
	}
	die "$page:$open->{line}: the block is not closed\n" if defined $open;
	return @blocks;
}

1;
