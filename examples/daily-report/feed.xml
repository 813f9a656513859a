<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0">
  <channel>
    <title>Sample feed</title>
    <link>https://example.com/</link>
    <description>Fictional news, written by a model for this example.</description>
    <item>
      <title>Sodium cells pass a winter trial</title>
      <description>Sodium cells kept their charge better than expected in the cold, and are cheaper to make than lithium cells.</description>
      <category>batteries</category>
      <pubDate>Mon, 09 Mar 2026 08:00:00 GMT</pubDate>
    </item>
    <item>
      <title>Rooftop panels set a midday record</title>
      <description>Rooftop panels supplied a record share of the grid at noon, and saved a day of gas.</description>
      <category>solar</category>
      <pubDate>Mon, 09 Mar 2026 08:00:00 GMT</pubDate>
    </item>
    <item>
      <title>Scooter packs are recalled</title>
      <description>A fault in the charge controller led to a recall of scooter packs after one caught fire.</description>
      <category>batteries</category>
      <pubDate>Sun, 08 Mar 2026 08:00:00 GMT</pubDate>
    </item>
    <item>
      <title>Night train returns to the coast</title>
      <description>The night train is faster and more reliable on the rebuilt coast track.</description>
      <category>rail</category>
      <pubDate>Sun, 08 Mar 2026 08:00:00 GMT</pubDate>
    </item>
    <item>
      <title>Recycling plant recovers more lithium</title>
      <description>An improved process recovered nine tenths of the lithium in worn packs.</description>
      <category>batteries</category>
      <pubDate>Sat, 07 Mar 2026 08:00:00 GMT</pubDate>
    </item>
    <item>
      <title>Desert farm waits for its cable</title>
      <description>A shortage of cable delayed the link from the desert panels to the grid.</description>
      <category>solar</category>
      <pubDate>Sat, 07 Mar 2026 08:00:00 GMT</pubDate>
    </item>
    <item>
      <title>Grid storage site opens early</title>
      <description>The storage site joined the grid a month ahead of plan, and saved the town from an evening outage.</description>
      <category>batteries</category>
      <pubDate>Fri, 06 Mar 2026 08:00:00 GMT</pubDate>
    </item>
    <item>
      <title>Signal fault stops the valley line</title>
      <description>A signal failed at the junction, and every train on the valley track was delayed.</description>
      <category>rail</category>
      <pubDate>Fri, 06 Mar 2026 08:00:00 GMT</pubDate>
    </item>
    <item>
      <title>Graphite shortage slows a factory</title>
      <description>Work on new cells stalled for a week, and the factory blames a shortage of graphite.</description>
      <category>batteries</category>
      <pubDate>Thu, 05 Mar 2026 08:00:00 GMT</pubDate>
    </item>
    <item>
      <title>Floating panels go on trial</title>
      <description>A reservoir will carry floating panels for a year while their output is measured.</description>
      <category>solar</category>
      <pubDate>Thu, 05 Mar 2026 08:00:00 GMT</pubDate>
    </item>
    <item>
      <title>A common label for packs is proposed</title>
      <description>A draft standard would have all packs state their chemistry and their age on one label.</description>
      <category>batteries</category>
      <pubDate>Wed, 04 Mar 2026 08:00:00 GMT</pubDate>
    </item>
    <item>
      <title>Spring timetable is published</title>
      <description>The timetable moves the first train to six, and adds a stop at the harbour.</description>
      <category>rail</category>
      <pubDate>Wed, 04 Mar 2026 08:00:00 GMT</pubDate>
    </item>
    <item>
      <title>Solid cells charge in twelve minutes</title>
      <description>In a laboratory, solid cells took a full charge faster than before, and proved safer when pierced.</description>
      <category>batteries</category>
      <pubDate>Tue, 03 Mar 2026 08:00:00 GMT</pubDate>
    </item>
    <item>
      <title>Ferry begins a storage study</title>
      <description>The harbour ferry will log its use of power for a year, to size the storage for an electric successor.</description>
      <category>batteries</category>
      <pubDate>Mon, 02 Mar 2026 08:00:00 GMT</pubDate>
    </item>
    <item>
      <title>Coolant leak closes a test hall</title>
      <description>A coolant leak broke two test rigs, and a month of data on lithium cells was lost.</description>
      <category>batteries</category>
      <pubDate>Sun, 01 Mar 2026 08:00:00 GMT</pubDate>
    </item>
  </channel>
</rss>
