/** Reads a list that the hub gives in pages. */

/** `readPage` gets an empty token for the first page. */
export async function allPages<Page extends { nextPageToken: string }>(
  readPage: (pageToken: string) => Promise<Page>,
): Promise<Page[]> {
  const pages: Page[] = [];
  let pageToken = "";
  do {
    const page = await readPage(pageToken);
    pages.push(page);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return pages;
}
