package parquet_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltlake/silt/internal/arrays/arraytest"
	"github.com/siltlake/silt/internal/parquet"
)

func flipped(data []byte, at int, bits byte) []byte {
	data = slices.Clone(data)
	data[at] ^= bits
	return data
}

func wantChecksumError(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, parquet.ErrDamaged) || !strings.Contains(err.Error(), "fails its checksum") {
		t.Errorf("%s: got the error %v", what, err)
	}
}

func TestEveryPageHasAChecksumThatIsVerified(t *testing.T) {
	flat, _, _ := relayable(t)
	nested, _ := damageable(t)
	kinds := map[string]bool{}
	for _, codec := range []string{"uncompressed", "snappy", "zstd", "gzip", "lz4_raw"} {
		for _, b := range []arrow.RecordBatch{flat, nested} {
			whole := ownFile(t, b, parquet.WriterOptions{Codec: codec, PageRows: 2500})
			for _, page := range parquet.StoredPages(whole) {
				kinds[page.Kind] = true
				for _, at := range []int{page.Body, page.End - 1} {
					_, err := readBatches(flipped(whole, at, 1), nil)
					wantChecksumError(t, codec+" "+page.Kind, err)
				}
			}
		}
	}
	if !kinds["DATA_PAGE"] || !kinds["DICTIONARY_PAGE"] {
		t.Errorf("met only the pages %v", kinds)
	}
}

func TestChecksumsAreVerifiedWhenPagesAreSkipped(t *testing.T) {
	rows, whole, _ := relayable(t)
	pages := parquet.StoredPages(whole) // three of n, then the dictionary and three of s
	part := func(damaged int, f func(*parquet.Part) error) error {
		fields := rows.Schema().Fields()
		p, err := openFile(t, flipped(whole, pages[damaged].End-1, 1)).Project(fields, fields, false)
		if err != nil {
			t.Fatal(err)
		}
		parts, err := p.RowGroup(0).Split(parquet.Span{Start: 2500, End: 5000})
		if err != nil {
			t.Fatal(err)
		}
		return parts[0].Each(t.Context(), func(parquet.Span) error { return f(parts[0]) })
	}
	picked := parquet.Rows{Span: parquet.Span{Start: 2500, End: 5000}, Picks: []int32{7}}
	read := func(p *parquet.Part) error { _, err := p.Read(picked, 0, 1); return err }
	codes := func(p *parquet.Part) error { _, err := p.Codes(picked, 1); return err }
	dictionary := func(p *parquet.Part) error { _, err := p.Dictionary(1); return err }
	wantChecksumError(t, "a picked row", part(1, read))
	wantChecksumError(t, "the dictionary of a picked row", part(3, read))
	wantChecksumError(t, "codes", part(5, codes))
	wantChecksumError(t, "the dictionary alone", part(3, dictionary))
	if err := errors.Join(part(0, read), part(2, read)); err != nil {
		t.Errorf("a page that is skipped was read: %v", err)
	}
}

func TestChecksumsAreVerifiedBeforePagesAreRelayed(t *testing.T) {
	rows, whole, relay := relayable(t)
	mustRead(t, relayed(t, whole, rows, relay), nil, rows)
	for _, page := range parquet.StoredPages(whole)[:3] {
		if relayed(t, flipped(whole, page.End-1, 1), rows, relay) != nil {
			t.Errorf("the damaged page at %d was relayed", page.Header)
		}
	}
}

func TestFootersAndPageIndexesAreSealed(t *testing.T) {
	rows, whole, _ := relayable(t)
	first := bytes.Index(whole, []byte("SiLt"))
	if seals := bytes.Count(whole, []byte("SiLt")); seals != 5 {
		t.Fatalf("%d seals for a footer and four indexes", seals)
	}
	for at := first; at < len(whole)-8; at++ {
		if seal := bytes.LastIndex(whole[:at+4], []byte("SiLt")); at < seal+8 {
			continue // without its mark or length a seal is ignored, and what it covers is intact
		}
		data := flipped(whole, at, 1<<(at%8))
		f, err := parquet.Open(bytes.NewReader(data), int64(len(data)))
		if err == nil {
			p, _ := f.Project(rows.Schema().Fields(), rows.Schema().Fields(), false)
			_, _, err = p.RowGroup(0).PageBounds([][]string{{"n"}, {"s"}})
		}
		wantChecksumError(t, "metadata", err)
	}
}

// No checksum covers a page's header, so each of its fields is checked against something else.
func TestNoFlippedBitOfAPageHeaderChangesRows(t *testing.T) {
	rows, whole, _ := relayable(t)
	want, err := readBatches(whole, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range parquet.StoredPages(whole) {
		for bit := 8 * page.Header; bit < 8*page.Body; bit++ {
			got, err := readBatches(flipped(whole, bit/8, 1<<(bit%8)), rows.Schema())
			if err == nil && !slices.EqualFunc(got, want, array.RecordEqual) {
				t.Errorf("bit %d of the header at %d: %s", bit-8*page.Header, page.Header, arraytest.Diff(arraytest.Rows(got...), arraytest.Rows(rows)))
			}
		}
	}
}
